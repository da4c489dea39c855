"""Encoding with and without vector instructions, so that a test covers both."""

from functools import partial
from unittest.mock import patch

from cnfmce import Tokenizer, _kernels


def encode_both_ways(tokens, text, cost="boundary", max_digits=3, **options):
    """The ids on which the two agree. Without AVX-512, the plain costing runs twice."""
    ids = Tokenizer.from_tokens(tokens, cost, max_digits).encode(text, **options)
    with patch("cnfmce._mce.encoder.Encoder", partial(_kernels.Encoder, vectors=False)):
        plain = Tokenizer.from_tokens(tokens, cost, max_digits)
    assert plain.encode(text, **options) == ids
    assert plain.decode_bytes(ids) == text
    return ids
