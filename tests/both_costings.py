"""Encoding with and without vector instructions, so that a test covers both."""

from functools import partial
from unittest.mock import patch

from cnfmce import Tokenizer, _kernels


def both_tokenizers(tokens, cost="boundary", max_digits=3):
    """Without AVX2, both have the plain costing."""
    with patch("cnfmce._mce.encoder.Encoder", partial(_kernels.Encoder, vectors=False)):
        plain = Tokenizer.from_tokens(tokens, cost, max_digits)
    return Tokenizer.from_tokens(tokens, cost, max_digits), plain


def encode_both_ways(tokens, text, cost="boundary", max_digits=3, **options):
    """The ids on which the two agree."""
    usual, plain = both_tokenizers(tokens, cost, max_digits)
    ids = usual.encode(text, **options)
    assert plain.encode(text, **options) == ids
    assert plain.decode_bytes(ids) == text
    return ids
