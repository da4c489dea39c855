"""CNF-MCE: a tokenizer trainer on Spark, and a min-cost encoder for any vocabulary."""

from cnfmce._api import encode_column, evaluate, train
from cnfmce._base.errors import CnfmceError, InputError
from cnfmce._base.version import __version__
from cnfmce._tokenizer import Tokenizer

__all__ = [
    "CnfmceError",
    "InputError",
    "Tokenizer",
    "__version__",
    "encode_column",
    "evaluate",
    "train",
]
