"""spark-submit [Spark's options] jobs/train.py [the arguments of `cnfmce train`]"""

import sys

from cnfmce.__main__ import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
