"""What an export keeps for a model: padding, templates, and all that an extension carries on."""

import json
from importlib.metadata import version

import gguf
import pytest
from reference import BYTES
from support import prose

import cnfmce
from cnfmce import InputError, Tokenizer

EOT = "<|endoftext|>"
TEMPLATES = {"default": "{{ messages[0].content }}", "tool_use": "{{ tools[0].name }}"}


def load(folder, **options):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder, trust_remote_code=True, **options)


@pytest.mark.parametrize(
    ("names", "pad", "cure"),
    [
        (["<|reserved_0|>"], EOT, "'<|pad|>=257'\n"),
        (["<|image_pad|>"], EOT, "'<|pad|>=258', which adds an id"),
        (["[PAD]"], "[PAD]", None),
        (["<|padding|>"], "<|padding|>", None),
    ],
)
def test_padding_with_the_end_token_gets_a_warning(caplog, tmp_path, names, pad, cure):
    Tokenizer.from_tokens(BYTES, "portable", 3, [EOT, *names]).export(tmp_path)
    assert load(tmp_path).pad_token == pad
    assert cure in caplog.text if cure else "also pads" not in caplog.text


def test_named_templates_are_all_kept(tmp_path):
    listed = [{"name": name, "template": text} for name, text in TEMPLATES.items()]
    (tmp_path / "given.json").write_text(json.dumps({"chat_template": listed}))
    ours = Tokenizer.from_tokens(BYTES, "portable", 3, [EOT])
    ours.export(tmp_path / "hf", chat_template=tmp_path / "given.json")
    load(tmp_path / "hf").save_pretrained(tmp_path / "saved")
    assert load(tmp_path / "saved").chat_template == TEMPLATES
    ours.export(tmp_path / "gguf", "gguf", chat_template=tmp_path / "saved")
    fields = gguf.GGUFReader(tmp_path / "gguf/vocabulary.gguf").fields
    found = [fields[f"tokenizer.chat_template{end}"].contents() for end in ("", ".tool_use")]
    assert found == list(TEMPLATES.values())


@pytest.fixture
def extended(tmp_path):
    """An old model's folder that lacks the byte 4, and its extension."""
    old = Tokenizer.from_tokens([*BYTES[:4], b"of", *BYTES[5:]], "boundary", 3, ["<s>", "</s>"])
    old.export(tmp_path / "old", bos_token="<s>", chat_template=TEMPLATES["default"])
    config = tmp_path / "old/tokenizer_config.json"
    more = {"model_max_length": 77, "unk_token": "</s>"}
    config.write_text(json.dumps(json.loads(config.read_text()) | more))
    settings = {"extend": tmp_path / "old", "cost": "portable", "output": tmp_path / "new"}
    return cnfmce.train_from_iterator(prose(20), 300, **settings)


def test_an_extension_has_every_byte_and_the_old_models_settings(extended, cli, tmp_path):
    extended.export(tmp_path / "a")
    cli("export", tmp_path / "new", "-o", tmp_path / "b")
    for theirs in map(load, (tmp_path / "a", tmp_path / "b")):
        assert theirs("a\x04b")["input_ids"] == [97, 258, 98]
        found = theirs.bos_token, theirs.unk_token, theirs.chat_template, theirs.model_max_length
        assert found == ("<s>", "</s>", TEMPLATES["default"], 77)


@pytest.mark.parametrize("is_tied", [True, False])
def test_each_new_row_is_the_mean_of_its_old_tokens_rows(extended, tmp_path, is_tied):
    torch = pytest.importorskip("torch")
    from transformers import GPT2Config, GPT2LMHeadModel

    from cnfmce.integrations.transformers import resize_for_extension

    config = GPT2Config(vocab_size=258, n_embd=12, n_layer=1, tie_word_embeddings=is_tied)
    model = GPT2LMHeadModel(config)
    before = [model.transformer.wte.weight.detach().clone(), model.lm_head.weight.detach().clone()]
    resize_for_extension(model, tmp_path / "old", extended)
    for old, new in zip(before, (model.transformer.wte.weight, model.lm_head.weight), strict=True):
        assert (len(new), torch.equal(new[:258], old)) == (300, True)
        assert torch.allclose(new[extended.token_to_id(" of")], (old[32] + old[4]) / 2)
        assert torch.allclose(new[258], old.mean(0))
    with pytest.raises(InputError, match="does not extend"):
        resize_for_extension(model, extended, tmp_path / "old")


def test_our_class_refuses_what_it_cannot_do(tok, tmp_path):
    tok.export(tmp_path)
    with pytest.raises(InputError, match="put a space before each word"):
        load(tmp_path, add_prefix_space=True)
    with pytest.raises(InputError, match=r"cnfmce\.train_from_iterator"):
        load(tmp_path).train_new_from_iterator(["a"], 300)


@pytest.mark.skipif(version("transformers").startswith("4."), reason="only version 5 overrides it")
def test_the_warning_names_each_model_type_that_overrides_a_stock_file(caplog, tok, tmp_path):
    from transformers.models.auto.tokenization_auto import MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS

    Tokenizer.from_tokens([*BYTES, b" of the"], "portable", 3, [EOT]).export(tmp_path)
    named = set(caplog.text.partition("other ids: ")[2].splitlines()[0].split(", "))
    overriding = set()
    for kind in MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS:
        (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
        if type(load(tmp_path)).__name__ != "TokenizersBackend":
            overriding.add(kind)
    assert {"qwen2", "qwen3_5"} <= named == overriding
