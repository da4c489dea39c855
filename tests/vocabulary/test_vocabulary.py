"""The vocabulary's file and folder, and other tokenizers' files."""

import errno
import hashlib
import os
import shutil

import pytest
import rivals
from hypothesis import given
from hypothesis import strategies as st
from reference import BYTES
from support import prose, tokens_of

from cnfmce import InputError, Tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:the vocabulary's model expects a space")

TEXT = "  of the naïve 好\r\n\ttext\u2581 😀 " + prose(1)[0]


def test_save_and_load(tmp_path):
    tokens = [*BYTES, b";\r", b"=1+1\t\x1b[0m", b"\xe5\xa5", b"\\n"]
    tok = Tokenizer.from_tokens(tokens, "portable", 1, {"<é>": 262})
    tok.save(tmp_path / "a/b")
    again = Tokenizer.load(tmp_path / "a/b")
    assert (tokens_of(again), again.fingerprint) == (tokens_of(tok), tok.fingerprint)
    rows = (tmp_path / "a/b/tokens.tsv").read_text().splitlines()[257:261]
    assert [row.split("\t")[1] for row in rows] == [
        r"[;\r]", r"[=1+1\t\x1b[0m]", r"[\xe5\xa5]", r"[\\n]",
    ]  # fmt: skip


def test_the_fingerprint_follows_all_that_decides_ids():
    variants = [
        ([*BYTES, b"ab", b"cd"],), ([*BYTES, b"cd", b"ab"],), ([*BYTES, b"abc", b"d"],),
        ([*BYTES, b"ab", b"cd"], "portable"), ([*BYTES, b"ab", b"cd"], "boundary", 1),
        ([*BYTES, b"ab", b"cd"], "boundary", 3, ["cd"]),
    ]  # fmt: skip
    assert len({Tokenizer.from_tokens(*variant).fingerprint for variant in variants}) == 6


def test_nothing_is_replaced_without_overwrite(tok, tmp_path):
    small = Tokenizer.from_tokens(BYTES)
    small.save(tmp_path)
    (tmp_path / "weights.bin").write_text("precious")
    with pytest.raises(InputError, match="--overwrite"):
        tok.save(tmp_path)
    assert Tokenizer.load(tmp_path).fingerprint == small.fingerprint
    tok.save(tmp_path, overwrite=True)
    assert Tokenizer.load(tmp_path).fingerprint == tok.fingerprint
    assert (tmp_path / "weights.bin").read_text() == "precious"


@pytest.mark.parametrize("name", ["new", "old"])
def test_a_save_that_fails_changes_nothing(tok, tmp_path, monkeypatch, name):
    Tokenizer.from_tokens(BYTES).save(tmp_path / "old")
    before = {path: path.is_dir() or path.read_bytes() for path in tmp_path.rglob("*")}
    room = [1, 1]

    def fill_up(_):
        if not room:
            raise OSError(errno.ENOSPC, "No space left on device")
        room.pop()

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(OSError, match="No space"):
        tok.save(tmp_path / name, overwrite=True)
    assert {path: path.is_dir() or path.read_bytes() for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-1], "damaged"),
        (lambda data: data[:500] + b"\x07" + data[501:], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: data.replace(b"vocabulary 1", b"vocabulary 3"), "newer"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(vocab, tmp_path, cli, change, message):
    file = shutil.copytree(vocab, tmp_path / "v") / "vocabulary.cnfmce"
    file.write_bytes(change(file.read_bytes()))
    assert message in cli("inspect", file.parent, status=2).err


@pytest.fixture(scope="module")
def files(tmp_path_factory, vocab):
    folder = shutil.copytree(vocab, tmp_path_factory.mktemp("rivals") / "files")
    return rivals.write_all(folder) | {"cnfmce": folder / "vocabulary.cnfmce"}


@pytest.mark.parametrize("name", ["bpe", "byte_unigram", "fallback_unigram", "sentencepiece"])
def test_an_import_keeps_ids_and_loses_no_text(files, name):
    tok = Tokenizer.load(files[name])
    native = rivals.native(files[name])
    assert tok.decode(tok.encode(TEXT)) == TEXT
    assert tok.special_tokens["<s>"] == native.id_of("<s>")
    space = "\u0120" if native.id_of("\u0120") else "\u2581"
    ids = tok.encode("of the bada kilomu")
    assert [native.id_of(tok.decode([id]).replace(" ", space)) for id in ids] == ids
    assert len(tok.encode(prose(1)[0])) <= native.count(prose(1)[0])


def test_an_ordinary_token_goes_before_its_byte_fallback(files):
    native = rivals.native(files["sentencepiece"])
    assert native.id_of("<0x2C>") < native.id_of(",")
    assert Tokenizer.load(files["sentencepiece"]).encode(",") == [native.id_of(",")]


def test_a_tiktoken_file_takes_its_special_tokens_from_an_option(files, cli, tmp_path):
    assert Tokenizer.load(files["tiktoken"]).special_tokens == {}
    (tmp_path / "text").write_text("<e>")
    flags = ["--special-token", "<e>=900", "--allow-special"]
    assert cli("encode", files["tiktoken"], tmp_path / "text", *flags).out == "900\n"


def test_a_normaliser_is_not_applied_and_a_warning_says_so(files):
    with pytest.warns(UserWarning, match="normaliser"):
        tok = Tokenizer.load(files["normalising"])
    assert tok.decode(tok.encode("Ａ  ﬁ")) == "Ａ  ﬁ"


def test_a_rare_byte_may_be_missing_but_is_never_dropped(tmp_path):
    tokens = [byte for byte in BYTES if byte not in (b"\x04", b"\xc0", b"\xff")]
    file = rivals.write_tiktoken(tmp_path / "neox.tiktoken", tokens)
    tok = Tokenizer.load(file)
    assert tok.decode(tok.encode(TEXT)) == TEXT
    for encode in (tok.encode, tok.encode_prompt, lambda text: tok.encode_batch([text])):
        with pytest.raises(InputError, match="0xFF"):
            encode(b"a\xff")
        with pytest.raises(InputError, match="0x04"):
            encode("a\x04")


@pytest.mark.parametrize(("name", "message"), [("no_fallback", "lose text"), ("wordpiece", "Word")])
def test_an_unsupported_vocabulary_is_refused_with_the_reason(files, name, message):
    with pytest.raises(InputError, match=message):
        Tokenizer.load(files[name])


@pytest.mark.filterwarnings("ignore:the vocabulary's normaliser")
@given(
    st.sampled_from(["cnfmce", "tiktoken", "bpe", "fallback_unigram", "sentencepiece"]),
    st.lists(
        st.tuples(
            st.integers(0, 200) | st.integers(0, 20_000),
            st.integers(0, 4),
            st.binary(max_size=3)
            | st.sampled_from([b"-1", b"null", b"[]", b"1e9", b'"', b"99999"]),
        ),
        min_size=1,
        max_size=3,
    ),
)
def test_a_mangled_file_is_refused_or_works(files, name, edits):
    data = files[name].read_bytes()
    head, data = data.split(b"\n", 1) if name == "cnfmce" else (b"", data)
    for at, size, new in edits:
        data = data[: at % len(data)] + new + data[at % len(data) + size :]
    if head:  # with a right checksum, so that the rest of the loader is reached
        data = head[:-64] + hashlib.sha256(data).hexdigest().encode() + b"\n" + data
    file = files[name].with_stem("mangled")
    file.write_bytes(data)
    try:
        tok = Tokenizer.load(file)
    except InputError as error:
        assert str(file) in str(error)  # noqa: PT017
    else:
        assert tok.decode(tok.encode(TEXT)) == TEXT
