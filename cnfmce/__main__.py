"""`python -m cnfmce`, and the entry point of the spark-submit jobs."""

from cnfmce._cli import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
