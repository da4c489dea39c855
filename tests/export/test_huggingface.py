import json
import pickle
import shutil
import sys
from itertools import compress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import BYTES
from strategies import texts
from support import ROOT, prose, tokens_of

from cnfmce import InputError, Tokenizer
from cnfmce._export import tokenizer_json

SPECIAL = {"<|endoftext|>": 256, "<|user|>": 1003, "<|user|>!": 1004, "<｜好｜>": 1005}
mixed_text = st.lists(
    texts(12).map(lambda data: data.decode(errors="ignore"))
    | st.sampled_from([*SPECIAL, "<|user", "<unused 1001>", *prose(5, length=8)])
).map("".join)


def load(folder, cost):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder, trust_remote_code=cost == "boundary")


@pytest.fixture(scope="module", params=["portable", "boundary"])
def exported(request, tok, tmp_path_factory):
    """Ours, theirs and the folder, with a repeated token and a gap in the ids."""
    ours = Tokenizer.from_tokens([*tokens_of(tok), b" of"], request.param, special_tokens=SPECIAL)
    folder = tmp_path_factory.mktemp(request.param)
    ours.export(folder, pad_token="<|user|>!")
    return ours, load(folder, request.param), folder


@given(mixed_text)
def test_the_same_ids_with_special_tokens_split_or_not(exported, text):
    ours, theirs, _ = exported
    assert theirs(text)["input_ids"] == ours.encode(text, "all")
    assert theirs(text, split_special_tokens=True)["input_ids"] == ours.encode(text)
    assert theirs.decode(ours.encode(text, "all")) == text


def test_padding_truncation_and_chat_templates(exported):
    ours, theirs, _ = exported
    long = prose(1)[0]
    batch = theirs(["a", long], padding=True, truncation=True, max_length=4)
    assert batch["input_ids"] == [[97, 1004, 1004, 1004], ours.encode(long)[:4]]
    assert batch["attention_mask"] == [[1, 0, 0, 0], [1, 1, 1, 1]]
    assert (len(theirs), theirs.eos_token_id) == (ours.vocab_size, 256)
    assert theirs.decode([97, 1003, 256], skip_special_tokens=True) == "a"
    template = "{% for m in messages %}<|user|>{{ m.content }}{{ eos_token }}{% endfor %}"
    messages = [{"role": "user", "content": long}]
    chat = theirs.apply_chat_template(messages, chat_template=template, return_dict=True)
    assert chat["input_ids"] == [1003, *ours.encode(long), 256]


def test_saving_and_pickling_keep_the_ids(exported, tmp_path):
    ours, theirs, _ = exported
    text = "<|user|>" + prose(1)[0]
    theirs.save_pretrained(tmp_path)
    for again in (load(tmp_path, ours._vocabulary.cost), pickle.loads(pickle.dumps(theirs))):
        assert again(text)["input_ids"] == ours.encode(text, "all")
    assert Tokenizer.load(tmp_path).encode(text, "all") == ours.encode(text, "all")


def test_only_a_portable_vocabulary_gets_a_stock_file(exported):
    ours, _, folder = exported
    is_portable = ours._vocabulary.cost == "portable"
    assert (folder / "tokenizer.json").exists() == is_portable
    assert ("import cnfmce" in (folder / "tokenization_cnfmce.py").read_text()) != is_portable


def test_other_ids_are_never_written(cli, tmp_path, monkeypatch):
    Tokenizer.from_tokens([*BYTES, b"aa", b" a"], "portable").save(tmp_path / "v")
    monkeypatch.setattr(tokenizer_json, "portable_score", lambda token: -1 - 9 * (token > 255))
    assert "other ids" in cli("export", tmp_path / "v", "-o", tmp_path / "hf", status=2).err
    assert not (tmp_path / "hf").exists()


@pytest.mark.parametrize("kind", ["qwen2", "qwen3_5", "llama", "gpt2"])
def test_a_model_s_config_does_not_override_the_tokenizer(exported, tmp_path, kind):
    from transformers import AutoTokenizer

    ours, _, folder = exported
    shutil.copytree(folder, tmp_path / "hf")
    (tmp_path / "hf/config.json").write_text(json.dumps({"model_type": kind}))
    text = prose(1)[0]
    for trust in [True, False, None] if ours._vocabulary.cost == "portable" else [True]:
        theirs = AutoTokenizer.from_pretrained(tmp_path / "hf", trust_remote_code=trust)
        assert theirs(text)["input_ids"] == ours.encode(text)


def test_a_pickle_loads_where_the_export_s_module_is_not(exported, monkeypatch):
    from transformers import AutoTokenizer

    ours, _, folder = exported
    sent = pickle.dumps(AutoTokenizer.from_pretrained(folder, trust_remote_code=True))
    for name in [name for name in sys.modules if name.startswith("transformers_modules")]:
        monkeypatch.setitem(sys.modules, name, None)  # so that importing it fails
    assert pickle.loads(sent)("the ferry leaves")["input_ids"] == ours.encode("the ferry leaves")


@pytest.mark.parametrize("cost", ["portable", "boundary"])
@pytest.mark.parametrize("more", [[], ["ñ", "año"]], ids=["added", "misread"])
def test_atomic_tokens_survive(cost, more, tmp_path):
    atomic = ["<think>", "  ", "   ", "好 a", "end", "a<|", *more]
    tokens = [*BYTES, b" <", b"(<think>)", "ña".encode()]
    ours = Tokenizer.from_tokens(tokens, cost, 3, ["<|end|>", "<é>"], atomic_tokens=atomic)
    ours.export(tmp_path)
    theirs = load(tmp_path, cost)
    fragments = [*atomic, *ours.special_tokens, *"( )a<|ñé", "\U00050000"]

    @settings(max_examples=60)
    @given(st.lists(st.sampled_from(fragments)).map("".join))
    def check(text):
        assert theirs(text)["input_ids"] == ours.encode(text, "all")
        assert theirs(text, split_special_tokens=True)["input_ids"] == ours.encode(text)
        assert theirs.decode(ours.encode(text, "all")) == text

    check()
    assert theirs.decode(ours.encode("<think><|end|>", "all"), True) == "<think>"
    file = tmp_path / "tokenizer.json" if cost == "portable" else tmp_path
    assert Tokenizer.load(file).fingerprint == ours.fingerprint


def test_a_special_token_with_an_ordinary_token_s_name(tmp_path):
    special = {"ab": 259}
    tokens = [*BYTES, b"ab", b"a"]
    with pytest.raises(InputError, match="rename the special token"):
        Tokenizer.from_tokens(tokens, "portable", 3, special).export(tmp_path)
    Tokenizer.from_tokens(tokens, "boundary", 3, special).export(tmp_path)
    theirs = load(tmp_path, "boundary")
    assert theirs("ab")["input_ids"] == [259]
    assert theirs("ab", split_special_tokens=True)["input_ids"] == [256]
    assert theirs.decode([256, 257, 258, 259]) == "abaab"


CHAT_SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<s>", "[PAD]"]
CHAT_TEMPLATE = (ROOT / "examples/chatml.jinja").read_text()


def export_chat(cli, folder, tokens, template=CHAT_TEMPLATE, *flags, cost="boundary", status=0):
    Tokenizer.from_tokens([*BYTES, *tokens], cost, 3, CHAT_SPECIAL).save(folder / "v")
    (folder / "chat.jinja").write_text(template)
    flags = ["--chat-template", folder / "chat.jinja", *flags]
    return cli("export", folder / "v", "-o", folder / "hf", *flags, status=status).err


@pytest.mark.parametrize("cost", ["portable", "boundary"])
def test_roles_and_the_assistant_s_words(cli, tmp_path, cost):
    tokens = [b"assistant\n", b"\n\n", " naïve".encode(), b"It is"]
    roles = ["--bos-token", "<s>", "--pad-token", "[PAD]", "--eos-token", "<|im_end|>"]
    assert "unstable" not in export_chat(cli, tmp_path, tokens, CHAT_TEMPLATE, *roles, cost=cost)
    theirs = load(tmp_path / "hf", cost)
    assert (theirs.bos_token, theirs.pad_token, theirs.eos_token) == ("<s>", "[PAD]", "<|im_end|>")
    assert theirs("It is")["input_ids"] == [259]
    turns = [("user", "好?"), ("assistant", "It is naïve 😀"), ("user", "é"), ("assistant", "ñ.")]
    chat = theirs.apply_chat_template(
        [{"role": role, "content": content} for role, content in turns],
        return_dict=True,
        return_assistant_tokens_mask=True,
    )
    words = theirs.decode(list(compress(chat["input_ids"], chat["assistant_masks"])))
    assert words == "It is naïve 😀<|im_end|>ñ.<|im_end|>"
    assert Tokenizer.load(tmp_path / "hf")._vocabulary.end_of_text(None) == "<|im_end|>"


PLAIN_TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


@pytest.mark.parametrize(
    ("template", "token", "is_unstable"),
    [
        (CHAT_TEMPLATE, b"\nThe", True),
        (CHAT_TEMPLATE, "assistant\n好".encode(), True),
        (CHAT_TEMPLATE, b": A", False),
        (PLAIN_TEMPLATE, b": A", True),
        (PLAIN_TEMPLATE, b":A", False),
    ],
    ids=range(5),
)
def test_an_unstable_generation_prompt_gets_its_cure(cli, tmp_path, template, token, is_unstable):
    printed = export_chat(cli, tmp_path, [token], template)
    assert ("with the defaults" in printed) == is_unstable


def test_a_marker_without_a_token_is_named(cli, tmp_path):
    assert "<|user|>" in export_chat(cli, tmp_path, [], "<|user|>{{ messages[0].content }}")


@pytest.mark.parametrize(
    ("template", "flags", "message"),
    [
        ("chatml", [], "not a chat template"),
        ("a\n{% for m in messages %}", [], "line 2"),
        ("{{ bos_token + 'a' }}", [], "--bos-token"),
        ("{{ 1 }}", ["--bos-token", "<bos>"], "unknown special token '<bos>'"),
        ("{{ 1 }}", ["--pad-token", "a"], "unknown special token 'a'"),
        ("{{ 1 }}", ["--model", "a.gguf"], "--format gguf"),
    ],
)
def test_bad_options_write_nothing(cli, tmp_path, template, flags, message):
    assert message in export_chat(cli, tmp_path, [], template, *flags, status=2)
    assert not (tmp_path / "hf").exists()


def test_a_template_however_it_was_saved(tmp_path):
    ours = Tokenizer.from_tokens(BYTES, "portable", 3, CHAT_SPECIAL)
    (tmp_path / "windows.jinja").write_text(CHAT_TEMPLATE, "utf-8-sig", newline="\r\n")
    (tmp_path / "config.json").write_text(json.dumps({"chat_template": CHAT_TEMPLATE}))
    for template in (CHAT_TEMPLATE, tmp_path / "windows.jinja", str(tmp_path / "config.json")):
        ours.export(tmp_path / "hf", chat_template=template, overwrite=True)
        assert load(tmp_path / "hf", "portable").chat_template == CHAT_TEMPLATE


def test_a_second_export_keeps_the_roles_and_the_template(cli, vocab, tmp_path):
    roles = ("--bos-token", "<|endoftext|>", "--chat-template", "{{ messages[0].content }}")
    cli("export", vocab, "-o", tmp_path / "a", *roles)
    cli("export", tmp_path / "a", "-o", tmp_path / "b")
    again = load(tmp_path / "b", "boundary")
    assert (again.bos_token, again.chat_template) == roles[1::2]
