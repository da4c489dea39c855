"""What holds for a grown tokenizer of every family, whatever the text."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_bpes import FAMILIES, calls, chat, save_family, write_chats
from tokenizers import Tokenizer as Backend
from transformers import AutoTokenizer

import cnfmce
from cnfmce._chats.loading import load_in_transformers, model_chat_tokenizer, read_model_files
from cnfmce._corpus.readers.chats import Chat


def chat_tokenizer(folder):
    return model_chat_tokenizer(load_in_transformers(read_model_files(folder), folder), None)


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    old, new = save_family(request.param, folder / "old"), folder / "new"
    pairs = [[turn["content"] for turn in one["messages"]] for one in calls(400)]
    data = write_chats(folder / "a.jsonl", [{"prompt": p, "completion": c} for p, c in pairs])
    summary = cnfmce.grow(old, data, new, add=40, spark=False)
    return SimpleNamespace(
        name=request.param,
        summary=summary,
        texts=[token["text"] for token in summary["new_tokens"]],
        auto=[AutoTokenizer.from_pretrained(f) for f in (old, new)],
        stock=[Backend.from_file(str(f / "tokenizer.json")) for f in (old, new)],
        ours=[chat_tokenizer(f) for f in (old, new)],
    )


def texts_for(family, special=()):
    """Texts that are full of the new tokens, and of their parts."""
    pieces = [
        *family.texts,
        *(text[1:-1] for text in family.texts),
        *special,
        " ",
        "\n",
        "7",
        "é雨",
    ]
    letters = st.characters(codec="utf-8", exclude_characters="▁", exclude_categories=["Mn", "Mc"])
    return st.lists(st.sampled_from(pieces) | st.text(letters, max_size=3), max_size=8).map("".join)


def test_replies_take_fewer_tokens(family):
    assert family.summary["saved"] > 0.25
    assert not any(character.isdigit() for text in family.texts for character in text)


@settings(max_examples=60)
@given(data=st.data())
def test_every_text_has_the_ids_that_it_had(family, data):
    text = data.draw(texts_for(family, list(family.auto[0].get_added_vocab())))
    assert family.auto[1](text)["input_ids"] == family.auto[0](text)["input_ids"]
    assert family.stock[1].encode(text).ids == family.stock[0].encode(text).ids


def test_no_new_token_is_found_even_if_a_pre_token_that_is_an_entry_is_always_taken(family):
    eager = Backend.from_str(family.stock[1].to_str())
    eager.model.ignore_merges = True
    for text in family.texts:
        for form in ("{}", "a{}", "{} a", "7{}.", "\n{}\n"):
            assert max(eager.encode(form.format(text)).ids) < len(family.auto[0])


@settings(max_examples=60)
@given(data=st.data())
def test_a_reply_decodes_to_itself_and_is_cut_only_where_the_model_cuts(family, data):
    text = data.draw(texts_for(family, family.auto[0].all_special_tokens).filter(str.strip))
    given_chat = Chat(chat("Hi", text)["messages"], {"tools": None}, is_pair=True)
    (own,), (grown,) = (t.examples([t.renderer.document(given_chat)]) for t in family.ours)
    runs = {token["id"]: token["old_ids"] for token in family.summary["new_tokens"]}
    assert [old for id in grown.input_ids for old in runs.get(id, [id])] == own.input_ids
    assert grown.labels.count(-100) == own.labels.count(-100)

    old, new = family.auto
    written = new.decode(grown.input_ids)
    assert written == old.decode(own.input_ids)
    assert old.backend_tokenizer.normalizer or text.strip() in written
    special = {id for id, token in old.added_tokens_decoder.items() if token.special}
    reply = [id for id in grown.labels if id != -100]
    assert [id in special for id in reply] == [False] * (len(reply) - 1) + [True]


def test_roles_added_tokens_and_the_template_are_kept(family):
    old, new = family.auto
    for name in ("special_tokens_map", "chat_template", "padding_side", "model_max_length"):
        assert getattr(new, name) == getattr(old, name)
    assert type(new) is type(old)
    assert new.added_tokens_decoder == old.added_tokens_decoder
    assert len(new) == len(old) + len(family.texts)
    assert [token["id"] for token in family.summary["new_tokens"]] == [*range(len(old), len(new))]
