import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import packages_distributions

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from reference import BYTES
from strategies import any_bytes, costs, digit_rules, texts, vocabularies
from support import prose

from cnfmce import InputError, Tokenizer

EOT = "<|endoftext|>"


def test_importing_loads_numpy_alone():
    code = "import sys; old = set(sys.modules); import cnfmce; print(*set(sys.modules) - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    libraries = {name.partition(".")[0] for name in loaded} & set(packages_distributions())
    assert libraries - {"cnfmce"} == {"numpy"}


@given(any_bytes)
def test_every_way_to_encode_agrees(tok, data):
    ids = tok.encode(data)
    assert tok.decode_bytes(ids) == tok.decode_bytes(tok.encode_to_numpy(data)) == data
    assert tok.encode_batch([data, b"", data]) == [ids, [], ids]
    same, spans = tok.encode_with_offsets(data)
    assert same == ids
    assert [data[start:stop] for start, stop in spans] == list(map(tok.token_bytes, ids))
    stream = tok.stream_decoder()
    assert "".join(map(stream.step, ids)) + stream.flush() == tok.decode(ids)


def test_text_that_is_not_valid(tok):
    assert tok.decode_bytes(tok.encode(b"ok\xfe\xc3")) == b"ok\xfe\xc3"
    assert tok.decode(tok.encode("a\ud800b")) == "a\ufffdb"


def test_a_character_in_several_tokens(tok):
    assert tok.encode_with_offsets("añb")[1] == [(0, 1), (1, 2), (2, 3), (3, 4)]
    stream = tok.stream_decoder()
    assert [stream.step(byte) for byte in "😀".encode()] == ["", "", "", "😀"]
    assert (stream.step(0xF0), stream.flush()) == ("", "\ufffd")


def test_special_tokens_stay_text_unless_allowed():
    tok = Tokenizer.from_tokens([*BYTES, b"ab"], special_tokens=["<a>", "<a>b", "\n"])
    assert tok.special_tokens == {"<a>": 257, "<a>b": 258, "\n": 259}
    assert tok.encode("<a>\n") == list(b"<a>\n")
    assert tok.encode("a<a>b<a>", {"<a>"}) == [97, 257, 98, 257]
    assert tok.encode("a<a>b<a>ab", "all") == [97, 258, 257, 256]
    assert tok.encode_batch(["<a>"], allowed_special="all") == [[257]]
    assert tok.decode([258, 259]) == "<a>b\n"


def test_special_tokens_at_given_ids():
    tok = Tokenizer.from_tokens([*BYTES, b"<s>"], special_tokens={"<s>": 256, EOT: 300})
    assert (tok.vocab_size, tok.encode("<s>")) == (301, list(b"<s>"))
    with pytest.raises(InputError, match="id 299 has no token"):
        tok.decode([299])


@given(st.data(), texts(40), texts(12), costs, digit_rules, st.booleans())
def test_no_continuation_changes_the_ids_of_a_prompt(data, text, more, cost, max_digits, special):
    names = ["aa.", "a", "a.(", " of the"] if special else []
    tokens = [t for t in data.draw(vocabularies(text + more)) if t != b" of the"]
    tok = Tokenizer.from_tokens(tokens, cost, max_digits, names)
    whole = text + more
    for cut in range(len(text), len(whole) + 1):
        ids, pending = tok.encode_prompt(whole[:cut], "all")
        assert tok.decode_bytes(ids) + pending == whole[:cut]
        for longer in (whole[:cut], whole):
            assert tok.encode(longer, "all")[: len(ids)] == ids


def test_a_prompt_holds_back_what_may_change():
    tok = Tokenizer.from_tokens([*BYTES, b"ran", b" out", b" of", b" out of the", b" outer"])
    assert tok.encode_prompt("ran out of") == ([256], b" out of")
    assert tok.continuations(b" out of") == [32, 257, 259]
    assert tok.continuations("") == list(range(261))


def test_a_long_prompt_holds_back_little(tok):
    text = " ".join(prose(20)).encode()
    for cut in [*range(4090, 4110), *range(8185, 8205)]:
        ids, pending = tok.encode_prompt(text[:cut])
        assert ids == tok.encode(text)[: len(ids)]
        assert len(pending) < 40


@given(st.data(), texts(20), st.lists(texts(6), min_size=1, max_size=4), costs)
def test_choices_share_all_that_they_can_of_the_context(data, context, choices, cost):
    assume(context or all(choices))
    tokens = data.draw(vocabularies(b"".join(context + choice for choice in choices)))
    tok = Tokenizer.from_tokens(tokens, cost)
    shared, rests = tok.encode_choices(context, choices)
    assert [shared + rest for rest in rests] == [tok.encode(context + text) for text in choices]
    assert all(rests)
    assert context.startswith(tok.decode_bytes(shared))
    could_share_more = (
        len({rest[0] for rest in rests}) == 1
        and len(tok.decode_bytes([*shared, rests[0][0]])) <= len(context)
        and min(map(len, rests)) > 1
    )
    assert not could_share_more


def test_choices_that_join_the_context_in_different_ways():
    tok = Tokenizer.from_tokens([*BYTES, b"Answer", b": A", b" B"])
    assert tok.encode_choices("Answer:", [" A", " B"]) == ([256], [[257], [58, 258]])
    assert tok.encode_choices("Answer:", [" B"]) == ([256, 58], [[258]])
    assert tok.encode_choices("", [" B"]) == ([], [[258]])


def test_pieces_and_look_up():
    tok = Tokenizer.from_tokens([*BYTES, b"ab", b"ab", "é".encode()], special_tokens=[EOT, "\n"])
    assert tok.pieces("abñ") == [b"ab", b"\xc3", b"\xb1"]
    assert tok.pieces(f"ab{EOT}", "all") == [b"ab", EOT.encode()]
    wanted = ["ab", b"ab", "é", EOT, "\n", b"\xff", "abc", "", b"\xff\xff"]
    assert list(map(tok.token_to_id, wanted)) == [256, 256, 258, 259, 10, 255, None, None, None]
    assert len(tok) == tok.vocab_size == 261


def test_threads_share_one_tokenizer(tok):
    documents = prose(600)
    expected = [tok.encode(text) for text in documents]
    assert tok.encode_batch(iter(documents), threads=3) == expected
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(tok.encode, documents)) == expected


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes_give_the_same_ids(tok, method):
    text = prose(1)[0]
    assert pickle.loads(pickle.dumps(tok)).fingerprint == tok.fingerprint
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(tok.encode, (text,)) == tok.encode(text)


def test_ids_of_any_integer_type_decode(tok):
    for ids in ((104, 105), np.array([104, 105], np.uint64), [np.int16(104), 105], iter(b"hi")):
        assert tok.decode(ids) == "hi"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda tok: tok.encode(None), TypeError, "str or bytes"),
        (lambda tok: tok.encode_batch("text"), TypeError, "list of texts"),
        (lambda tok: tok.encode_batch([1]), TypeError, "str or bytes"),
        (lambda tok: tok.encode_batch(["a"], 0), InputError, "threads"),
        (lambda tok: tok.encode("a", {"<x>"}), InputError, "unknown special token '<x>'"),
        (lambda tok: tok.encode("a", EOT), TypeError, "set of names"),
        (lambda tok: tok.encode_choices("a", "bc"), TypeError, "list of continuations"),
        (lambda tok: tok.encode_choices("a", []), InputError, "at least one"),
        (lambda tok: tok.encode_choices("", ["a", ""]), InputError, "both empty"),
        (lambda tok: tok.export("unused", "onnx"), InputError, "must be huggingface"),
        (lambda tok: tok.decode([1000]), InputError, "id 1000 is out of range"),
        (lambda tok: tok.decode(np.array([-1])), InputError, "id -1 is out of range"),
        (lambda tok: tok.decode([2**70]), InputError, "out of range"),
        (lambda tok: tok.decode([1.0]), TypeError, "integers"),
        (lambda tok: tok.decode("1 2"), TypeError, "integers"),
        (lambda _: Tokenizer.from_tokens(["a"]), TypeError, "token 0 must be bytes"),
        (lambda _: Tokenizer.from_tokens(BYTES[11:]), InputError, "0x09"),
        (lambda _: Tokenizer.from_tokens([*BYTES, b""]), InputError, "token 256 is empty"),
        (lambda _: Tokenizer.from_tokens([*BYTES, b"a" * 2049]), InputError, "longer than"),
        (lambda _: Tokenizer.from_tokens(BYTES, "cheap"), InputError, "cost"),
        (lambda _: Tokenizer.from_tokens(BYTES, max_digits=2), InputError, "max_digits"),
        (lambda _: Tokenizer.from_tokens(BYTES, special_tokens={"<s>": 5}), InputError, "id 5"),
        (lambda _: Tokenizer.from_tokens(BYTES, special_tokens={"<s>": 2**22}), InputError, "high"),
    ],
)
def test_bad_input_names_its_cause(tok, call, error, message):
    with pytest.raises(error, match=message):
        call(tok)
