"""spark-submit [Spark's options] jobs/tokenize_corpus.py [the arguments of `cnfmce tokenize`]"""

import sys

from cnfmce.__main__ import main

if __name__ == "__main__":
    main(["tokenize", *sys.argv[1:]])
