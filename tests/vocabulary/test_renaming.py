"""Naming a reserved id, with cnfmce or in the JSON files of an export."""

import json

import pytest
from reference import BYTES
from saving import CASES
from support import prose, train_in_process

from cnfmce import InputError, Tokenizer


@pytest.fixture(params=["portable", "boundary"])
def export(request, tmp_path):
    names = ["<|endoftext|>", "<|reserved_0|>", "<|reserved_1|>"]
    Tokenizer.from_tokens(BYTES, request.param, 3, names).export(tmp_path / "hf")
    return tmp_path / "hf"


def test_a_reserved_id_can_be_named_and_no_other(export):
    named = Tokenizer.load(export, special_tokens={"<|tool|>": 257})
    assert (named.encode("a<|tool|>", "all"), len(named)) == ([97, 257], 259)
    for wrong in ({"<|tool|>": 256}, {"<|tool|>": 97}, {"<|reserved_1|>": 257}):
        with pytest.raises(InputError, match=r"given to both|given twice"):
            Tokenizer.load(export, special_tokens=wrong)


def test_naming_a_reserved_id_in_place_keeps_the_usage(tmp_path):
    train_in_process(prose(9), vocab_size=300, reserved=1, keep_usage=True).save(tmp_path)
    Tokenizer.load(tmp_path, special_tokens={"<|tool|>": 257}).save(tmp_path, overwrite=True)
    assert json.loads((tmp_path / "manifest.json").read_text())["usage_sha256"]
    assert Tokenizer.load(tmp_path).special_tokens["<|tool|>"] == 257


@pytest.mark.parametrize("edit", ["all files", "config", "added tokens alone", "add_tokens"])
def test_an_edited_export_gives_the_ids_of_transformers_or_a_refusal(export, edit):
    from transformers import AutoTokenizer

    theirs = AutoTokenizer.from_pretrained(export, trust_remote_code=True)
    if edit == "add_tokens":
        theirs.add_tokens(["<|tool|>"], special_tokens=True)
    theirs.save_pretrained(export)
    for file in export.glob("*config.json" if edit == "config" else "*.json"):
        times = {"added tokens alone": 1, "add_tokens": 0}.get(edit, -1)
        file.write_text(file.read_text().replace("<|reserved_0|>", "<|tool|>", times))
    if edit in ("config", "added tokens alone"):
        with pytest.raises(InputError, match=r"transformers gives other ids|given to both"):
            Tokenizer.load(export)
        return
    ids = AutoTokenizer.from_pretrained(export, trust_remote_code=True)("a<|tool|>")["input_ids"]
    assert Tokenizer.load(export).encode("a<|tool|>", "all") == ids
    assert ids == [97, 259 if edit == "add_tokens" else 257]


@pytest.mark.parametrize("flag", ["lstrip", "rstrip", "single_word"])
def test_a_flag_is_refused_in_an_export_that_was_saved_elsewhere(export, tmp_path, flag):
    from transformers import AddedToken, AutoTokenizer

    theirs = AutoTokenizer.from_pretrained(export, trust_remote_code=True)
    theirs.add_tokens([AddedToken("foo", normalized=False, **{flag: True})])
    theirs.save_pretrained(tmp_path / "saved")
    with pytest.raises(InputError, match=f"'foo' has {flag}"):
        Tokenizer.load(tmp_path / "saved")


EDITS = {
    "pruned": lambda file: file["model"].update(vocab=file["model"]["vocab"][:280]),
    "swapped": lambda file: file["model"]["vocab"].insert(270, file["model"]["vocab"].pop(290)),
    "scored": lambda file: file["model"]["vocab"][300].__setitem__(1, -1e9),
    "split": lambda file: file.update(pre_tokenizer={"type": "Whitespace"}),
    "lowered": lambda file: file.update(normalizer={"type": "Lowercase"}),
    "image_token": lambda config: config.update(image_token="<image>"),
    "pad_token": lambda config: config.update(pad_token="Ā"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_that_changes_ids_is_refused(cli, tmp_path, edit):
    case = CASES / "pruned-export-ignored"
    cli("export", case / "vocab", "-o", tmp_path)
    file = tmp_path / ("tokenizer_config.json" if edit.endswith("_token") else "tokenizer.json")
    content = json.loads(file.read_text())
    EDITS[edit](content)
    file.write_text(json.dumps(content))
    message = cli("encode", tmp_path, case / "text.txt", status=2).err
    assert "transformers gives other ids" in message
