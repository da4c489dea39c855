"""Hypothesis strategies for text that is dense in the cases where the unit rules differ."""

from hypothesis import strategies as st
from reference import BYTES

FRAGMENTS = [
    *(text.encode() for text in "aaabb    \t\r\n\n0127.(é\u0301\u200d好น้٣\u3000\u00a0😀\0"),
    *(b" of", b" the", b"1600", b"\xe5\xa5", b"\xbd", b"\xff", b"\xed\xa0\x80", b"\xc0\x80"),
    b"\xf4\x90\x80\x80",
]


def texts(max_size=60):
    return st.lists(st.sampled_from(FRAGMENTS), max_size=max_size).map(b"".join)


any_bytes = texts() | st.binary(max_size=60) | st.text(max_size=30).map(str.encode)
costs = st.sampled_from(["boundary", "portable"])
digit_rules = st.sampled_from([1, 3])


@st.composite
def vocabularies(draw, text):
    """The bytes and some stretches of the text, with repeats, at any ids."""
    spans = st.tuples(st.integers(0, max(0, len(text) - 1)), st.integers(2, 14))
    found = [text[start : start + size] for start, size in draw(st.lists(spans, max_size=80))]
    tokens = BYTES + [token for token in found + draw(st.lists(texts(4), max_size=8)) if token]
    draw(st.randoms(use_true_random=True)).shuffle(tokens)
    return tokens
