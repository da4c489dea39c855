"""spark-submit [Spark's options] jobs/rebuild.py [the arguments of `cnfmce rebuild`]"""

import sys

from cnfmce.__main__ import main

if __name__ == "__main__":
    main(["rebuild", *sys.argv[1:]])
