"""The GGUF files, read with the gguf package. tests/system runs llama.cpp on them."""

import gguf
import numpy as np
import pytest
from reference import BYTES

from cnfmce import InputError, Tokenizer

EOT = "<|endoftext|>"


def portable(*tokens, **options):
    return Tokenizer.from_tokens([*BYTES, *tokens], "portable", 3, [EOT, "<s>"], **options)


def fields_of(file):
    fields = gguf.GGUFReader(file).fields
    return {name.removeprefix("tokenizer.ggml."): fields[name].contents() for name in fields}


def write_model(file, rows, tokenizer_json=None):
    writer = gguf.GGUFWriter(file, "qwen3")
    writer.add_custom_alignment(128)
    writer.add_block_count(7)
    writer.add_string("tokenizer.huggingface.json", tokenizer_json)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_merges(["a b"])
    writer.add_chat_template("{{ 'its own' }}")
    weights = np.random.default_rng(0).normal(size=(rows, 32)).astype(np.float32)
    kind = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor("token_embd.weight", gguf.quantize(weights, kind), raw_dtype=kind)
    writer.add_tensor("output_norm.weight", weights[0])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


def test_the_vocabulary_file(cli, tmp_path):
    portable(b" of the", b"<unk>", atomic_tokens=["<think>"]).save(tmp_path / "v")
    printed = cli("export", tmp_path / "v", "--format", "gguf", "-o", tmp_path / "out").err
    assert "390 embedding rows: 129 spare" in printed
    found = fields_of(tmp_path / "out/vocabulary.gguf")
    tokens = [
        (text, gguf.TokenType(kind).name)
        for text, kind in zip(found["tokens"], found["token_type"], strict=True)
    ]
    assert (found["model"], len(tokens), len(set(found["tokens"]))) == ("plamo2", 390, 390)
    assert [tokens[id] for id in (32, 200, 256, 258, 259, 261)] == [
        (" ", "NORMAL"),
        ("<0xC8>", "BYTE"),
        (" of the", "NORMAL"),
        ("<think>", "USER_DEFINED"),
        (EOT, "CONTROL"),
        ("<0x00>", "BYTE"),
    ]
    assert found["scores"][256] == pytest.approx(-(2**21 + 595) / 1e4, abs=2e-5)
    roles = [found[f"{role}_token_id"] for role in ("bos", "eos", "padding", "unknown")]
    assert roles == [259, 259, 389, 389]
    assert not any(found[name] for name in ("add_bos_token", "add_eos_token", "add_space_prefix"))


def test_a_model_keeps_all_but_its_tokenizer(tmp_path):
    model = write_model(tmp_path / "m.gguf", 400)
    portable().export(tmp_path / "out", "gguf", model=model, bos_token="<s>")
    found = fields_of(tmp_path / "out/m.gguf")
    assert (found["general.architecture"], found["qwen3.block_count"]) == ("qwen3", 7)
    assert (found["model"], len(found["tokens"]), found["bos_token_id"]) == ("plamo2", 400, 257)
    assert ("merges" in found, found["tokenizer.chat_template"]) == (False, "{{ 'its own' }}")
    before, after = (
        [(t.name, t.tensor_type, list(t.shape), t.data.tobytes()) for t in reader.tensors]
        for reader in map(gguf.GGUFReader, (model, tmp_path / "out/m.gguf"))
    )
    assert after == before
    model = tmp_path / "out/m.gguf"
    portable().export(model.parent, "gguf", model=model, chat_template="{{ 1 }}", overwrite=True)
    assert fields_of(model)["tokenizer.chat_template"] == "{{ 1 }}"


@pytest.mark.parametrize(
    ("ours", "message"),
    [
        (Tokenizer.from_tokens(BYTES), "--cost portable"),
        (portable(b"</s>"), "token 256, '</s>', for an end"),
        (portable(b"[EOS]"), r"--ban '\^\\\[EOS\\\]\$'"),
        (portable(atomic_tokens=["<eos>"]), "'<eos>=256'"),
        (portable(b"<0x41>"), "apart"),
        (portable(b"\xe5\xa5"), "part of a character"),
    ],
)
def test_what_llama_cpp_would_get_wrong_is_refused(tmp_path, ours, message):
    with pytest.raises(InputError, match=message):
        ours.export(tmp_path / "out", "gguf")
    assert not (tmp_path / "out").exists()


def test_a_model_takes_only_the_vocabulary_that_it_was_trained_with(tmp_path):
    portable(b"ab", b"cd").export(tmp_path / "own")
    model = write_model(tmp_path / "a.gguf", 400, (tmp_path / "own/tokenizer.json").read_text())
    for other in (portable(b"cd", b"ab"), portable()):
        with pytest.raises(InputError, match="trained with another vocabulary"):
            other.export(tmp_path / "out", "gguf", model=model)
    portable(b"ab", b"cd").export(tmp_path / "out", "gguf", model=model)
    assert "tokenizer.huggingface.json" not in fields_of(tmp_path / "out/a.gguf")


def test_a_model_that_cannot_take_the_vocabulary(tmp_path):
    whole = write_model(tmp_path / "small.gguf", 386).read_bytes()
    (tmp_path / "cut.gguf").write_bytes(whole[:2000])
    (tmp_path / "text.gguf").write_text("not a model")
    portable().export(tmp_path / "alone", "gguf")
    for name, message in {
        "small.gguf": r"resize_token_embeddings\(387\)",
        "cut.gguf": "damaged",
        "text.gguf": "not a GGUF file",
        "alone": "must be a GGUF file",
        "alone/vocabulary.gguf": "name a converted model",
    }.items():
        with pytest.raises(InputError, match=message):
            portable().export(tmp_path / "out", "gguf", model=tmp_path / name)
    assert not (tmp_path / "out").exists()


TURNS = "{% for m in messages %}{{ '<|user|>' + m.content + '<|turn_end|>' }}{% endfor %}"
MARKERS = [EOT, "<|user|>", "<|pre|>", "<|turn_end|>"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"chat_template": TURNS}, 259),
        ({"chat_template": TURNS.replace(" + '<|turn_end|>'", "")}, 257),
        ({"chat_template": TURNS, "end_of_turn_token": "<|pre|>"}, 258),
        ({}, None),
    ],
)
def test_the_end_of_a_turn(tmp_path, options, expected):
    Tokenizer.from_tokens(BYTES, "portable", 3, MARKERS).export(tmp_path, "gguf", **options)
    assert fields_of(tmp_path / "vocabulary.gguf").get("eot_token_id") == expected


def test_fim_tokens_are_named_and_kept_while_they_fit(cli, tmp_path):
    Tokenizer.from_tokens(BYTES, "portable", 3, MARKERS).save(tmp_path / "v")
    Tokenizer.from_tokens(BYTES, "portable", 3, [*MARKERS[:3], "<|other|>"]).save(tmp_path / "w")
    parts = zip(("prefix", "suffix", "middle"), MARKERS[1:], strict=True)
    flags = [word for part, name in parts for word in (f"--fim-{part}-token", name)]
    model, found = write_model(tmp_path / "m.gguf", 400), []
    for number, (vocab, given) in enumerate([("v", flags), ("v", []), ("w", [])]):
        out = tmp_path / str(number)
        said = cli(
            "export", tmp_path / vocab, "-o", out, "--format", "gguf", "--model", model, *given
        )
        model = out / "m.gguf"
        found.append([fields_of(model).get(f"fim_{key}_token_id") for key in ("pre", "suf", "mid")])
    assert found == [[257, 258, 259], [257, 258, 259], [257, 258, None]]
    assert "fim_mid token, 259" in said.err
