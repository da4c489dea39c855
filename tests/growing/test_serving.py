"""A grown folder is the model's own to each tool that serves it, or else it is refused."""

import io
import json

import pytest
import sentencepiece
from small_bpes import CHATML, calls, chat, save_family, write_chats
from support import prose
from tokenizers import Tokenizer as Backend
from transformers import AutoTokenizer

import cnfmce
from cnfmce import InputError
from cnfmce._growing import entries

BREAKS = [chat(f'{n} {{"d"}}\n\n  e', "Yes") for n in range(99)]  # GPT-2 cuts these otherwise


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    return write_chats(tmp_path_factory.mktemp("chats") / "a.jsonl", [*calls(300), *BREAKS])


def with_wrong_class(folder, model_type, name="GPT2Tokenizer"):
    """Only config.json tells transformers not to replace this file's pre-tokenizer."""
    config = json.loads((save_family("llama3", folder) / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"tokenizer_class": name}))
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    return folder


@pytest.mark.parametrize(
    ("model_type", "name"),
    [("phi3", "GPT2Tokenizer"), ("olmo2", "GPT2Tokenizer"), ("qwen3_5", "Qwen2Tokenizer")],
)
def test_the_folder_loads_as_the_models_own_class(chats, tmp_path, model_type, name):
    folders = with_wrong_class(tmp_path / "old", model_type, name), tmp_path / "new"
    cnfmce.grow(folders[0], chats, folders[1], spark=False)
    old, new = map(AutoTokenizer.from_pretrained, folders)
    assert type(new) is type(old)
    prompts = [*prose(5), BREAKS[0]["messages"][0]["content"]]
    assert new(prompts).input_ids == old(prompts).input_ids


def test_a_folder_that_would_change_a_prompt_is_not_published(chats, tmp_path, monkeypatch):
    grown = entries.ModelFiles.grown

    def without_config(*arguments):
        return {name: data for name, data in grown(*arguments).items() if name != "config.json"}

    monkeypatch.setattr(entries.ModelFiles, "grown", without_config)
    model = with_wrong_class(tmp_path / "old", "phi3")
    with pytest.raises(InputError, match="as GPT2Tokenizer, and give a prompt other ids"):
        cnfmce.grow(model, chats, tmp_path / "new", spark=False)
    assert not (tmp_path / "new").exists()


def test_a_folder_that_would_change_a_reply_is_not_published(chats, tmp_path, monkeypatch):
    name_of = entries.ModelFiles._name_of
    monkeypatch.setattr(entries.ModelFiles, "_name_of", lambda *given: name_of(*given) + "!!")
    with pytest.raises(InputError, match="decode a reply to another text"):
        cnfmce.grow(save_family("qwen", tmp_path / "old"), chats, tmp_path / "new", spark=False)


@pytest.mark.parametrize(("model_type", "cause"), [("gpt_oss", "harmony"), ("gemma3n", "sound")])
def test_a_family_that_cannot_be_served_is_refused(chats, tmp_path, model_type, cause):
    model = with_wrong_class(tmp_path / "old", model_type, "PreTrainedTokenizerFast")
    with pytest.raises(InputError, match=cause):
        cnfmce.grow(model, chats, tmp_path / "new", spark=False)


def save_gemma(folder):
    """Its tokenizer.model lacks the added tokens, and its text is not cut into words."""
    file, texts = io.BytesIO(), [*prose(30), *['{"a":"b","c":[{"d"}]}'] * 30]
    options = {"model_type": "bpe", "byte_fallback": True, "add_dummy_prefix": False}
    options |= {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts), model_writer=file, vocab_size=420, minloglevel=2, **options
    )
    folder.mkdir()
    (folder / "tokenizer.model").write_bytes(file.getvalue())
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "GemmaTokenizer"}')
    tokenizer = AutoTokenizer.from_pretrained(folder, chat_template=CHATML, eos_token="<|im_end|>")
    tokenizer.save_pretrained(folder)
    return folder


def test_sentencepiece_reads_the_new_tokens_and_never_writes_one(tmp_path):
    """llama.cpp's converter reads this file, and its tokenizer joins pieces by the same rule."""
    forms = ('{{"kind":"order","n":{}}}', 'the "{0}"}} {0}', "Whole:segment{:.0}")
    chats = [chat(f"{n}", forms[n % 3].format(str(n * 7919))) for n in range(300)]
    folders = save_gemma(tmp_path / "old"), tmp_path / "new"
    data = write_chats(tmp_path / "a.jsonl", chats)
    summary = cnfmce.grow(folders[0], data, folders[1], spark=False)
    old, new = (sentencepiece.SentencePieceProcessor(f"{f}/tokenizer.model") for f in folders)
    assert summary["saved"] > 0.4
    for token in summary["new_tokens"]:
        assert new.decode([token["id"]]) == token["text"]
    eager = Backend.from_file(str(folders[1] / "tokenizer.json"))
    eager.model.ignore_merges = True
    for text in (one["messages"][1]["content"] for one in chats[:30]):
        assert new.encode(text) == old.encode(text)
        assert max(eager.encode(text).ids) < summary["new_tokens"][0]["id"]
