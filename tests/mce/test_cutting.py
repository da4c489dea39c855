"""Atomic tokens, and how they and special tokens cut a text on every path."""

import pickle
import re

import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from reference import BYTES
from strategies import costs, vocabularies

from cnfmce import InputError, Tokenizer
from cnfmce._base.strings import Strings
from cnfmce._mce.encoder import EncodingRules, MinCostEncoder, build_tables

dense_text = st.text("ab <é", max_size=30)
names = st.lists(st.text("ab <é", min_size=1, max_size=4), max_size=5, unique=True)


def cut_at(data, ids, encode_part):
    if not ids:
        return encode_part(data)
    pattern = b"(%s)" % b"|".join(map(re.escape, sorted(ids, key=len, reverse=True)))
    found = []
    for number, part in enumerate(re.split(pattern, data)):
        found += [ids[part]] if number % 2 else encode_part(part)
    return found


def draw_tokenizer(data, text, cost):
    tokens = data.draw(vocabularies(text.encode()))
    special = {name: 1000 + number for number, name in enumerate(data.draw(names))}
    return tokens, Tokenizer.from_tokens(tokens, cost, 3, special, atomic_tokens=data.draw(names))


@given(st.data(), st.lists(dense_text, max_size=4), costs, st.sampled_from([(), "all"]))
def test_every_path_cuts_at_special_tokens_and_then_at_atomic_ones(data, texts, cost, allowed):
    tokens, tok = draw_tokenizer(data, "".join(texts), cost)
    special = {name.encode(): id for name, id in tok.special_tokens.items() if allowed}
    atomic = {name.encode(): id for name, id in tok.atomic_tokens.items()}

    def ordinary(part):
        return cut_at(part, atomic, lambda x: reference.encode(x, reference.ids_of(tokens), cost))

    expected = [cut_at(text.encode(), special, ordinary) for text in texts]
    assert [tok.encode(text, allowed) for text in texts] == expected
    assert [tok.encode_with_offsets(text, allowed)[0] for text in texts] == expected
    assert tok.encode_batch(texts, allowed_special=allowed) == expected

    vocabulary = tok._vocabulary
    rules = pickle.loads(pickle.dumps(EncodingRules.of(vocabulary)))
    encoder = MinCostEncoder(build_tables(vocabulary.tokens, vocabulary.encodable), rules)
    documents = Strings.of([text.encode() for text in texts])
    ids, offsets = encoder.encode_documents(documents, 7, prefix=0, allowed_special=allowed)
    found = [ids.to_list(offsets[row], offsets[row + 1]) for row in range(len(texts))]
    assert found == [[0, *row, 7] for row in expected]


@given(st.data(), dense_text, costs)
def test_a_prompt_holds_back_a_token_that_may_yet_be_cut_out(data, text, cost):
    _, tok = draw_tokenizer(data, text, cost)
    whole = text.encode()
    for cut in range(len(whole) + 1):
        ids, pending = tok.encode_prompt(whole[:cut], "all")
        assert tok.decode_bytes(ids) + pending == whole[:cut]
        for longer in (whole[:cut], whole):
            assert tok.encode(longer, "all")[: len(ids)] == ids


def test_an_atomic_token_gets_its_id_wherever_it_stands():
    tokens = [*BYTES, b" <", b"think", b">)", b"(<think>)"]
    tok = Tokenizer.from_tokens(tokens, atomic_tokens=["<think>"])
    assert tok.atomic_tokens == {"<think>": 260}
    assert tok.encode("I <think> so") == [*b"I ", 260, *b" so"]
    assert tok.encode("(<think>)") == [40, 260, 41]
    assert tok.encode("(<think>)", dropout=1.0) == [40, 260, 41]
    assert tok.encode_prompt("a<think>") == ([97, 260], b"")
    assert tok.encode_prompt("ab<thi") == ([97], b"b<thi")
    assert tok.continuations("<thi") == [60, 260]
    assert tok.fingerprint != Tokenizer.from_tokens([*tokens, b"<think>"]).fingerprint


@pytest.mark.parametrize(("token", "message"), [("", "empty"), (b"\xff\xfe", "UTF-8")])
def test_an_atomic_token_is_text(token, message):
    with pytest.raises(InputError, match=message):
        Tokenizer.from_tokens(BYTES, atomic_tokens=[token])
