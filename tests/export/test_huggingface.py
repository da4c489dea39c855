import json
import pickle
import re
import runpy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import BYTES
from strategies import texts
from support import ROOT, prose, tokens_of

from cnfmce import Tokenizer
from cnfmce._export import huggingface as export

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
    from cnfmce._base.files import as_path

    ours = Tokenizer.from_tokens([*tokens_of(tok), b" of"], request.param, special_tokens=SPECIAL)
    folder = tmp_path_factory.mktemp(request.param)
    export.export_huggingface(ours._vocabulary, as_path(folder), None, False)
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
    assert batch["input_ids"] == [[97, 256, 256, 256], ours.encode(long)[:4]]
    assert batch["attention_mask"] == [[1, 0, 0, 0], [1, 1, 1, 1]]
    assert (len(theirs), theirs.eos_token_id) == (ours.vocab_size, 256)
    assert theirs.decode([97, 1003, 256], skip_special_tokens=True) == "a"
    template = "{% for m in messages %}<|user|>{{ m.content }}{{ eos_token }}{% endfor %}"
    chat = theirs.apply_chat_template([{"role": "user", "content": long}], chat_template=template)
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
    assert bool(list(folder.glob("*.py"))) != is_portable


def test_other_ids_are_never_written(cli, tmp_path, monkeypatch):
    Tokenizer.from_tokens([*BYTES, b"aa", b" a"], "portable").save(tmp_path / "v")
    monkeypatch.setattr(export, "portable_score", lambda token: -1 - 9 * (token > 255))
    assert "other ids" in cli("export", tmp_path / "v", "-o", tmp_path / "hf", status=2).err
    assert not (tmp_path / "hf").exists()


def test_a_model_config_that_overrides_the_tokenizer_is_caught(cli, tok, tmp_path):
    ours = Tokenizer.from_tokens(tokens_of(tok), "portable", special_tokens=["<|endoftext|>"])
    ours.save(tmp_path / "v")
    (tmp_path / "hf").mkdir()
    (tmp_path / "hf/config.json").write_text(json.dumps({"model_type": "qwen2"}))
    command = ["export", tmp_path / "v", "--format", "huggingface", "--output", tmp_path / "hf"]
    assert "--overwrite" in cli(*command, status=2).err
    assert "config.json" in cli(*command, "--overwrite", status=2).err


def test_the_example_trains_and_generates(exported, tmp_path, capsys):
    pytest.importorskip("torch")
    (tmp_path / "text").write_text("\n".join(prose(16, length=20)))
    runpy.run_path(f"{ROOT}/examples/train_tiny_model.py")["main"](exported[2], tmp_path / "text")
    printed = capsys.readouterr().out
    losses = list(map(float, re.findall(r"loss (\S+)", printed)))
    assert losses[-1] < losses[0] / 2
    assert len(printed.partition("generated: ")[2]) > 20
