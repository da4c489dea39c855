"""Prompt healing, and the example that trains, with real models."""

import re
import runpy
from importlib.metadata import version

import pytest
from manual import run_examples
from reference import BYTES
from support import ROOT, prose, tokens_of

from cnfmce import InputError, Tokenizer

pytest.importorskip("torch")

from tiny_models import healed_greedy_bytes, save_tiny_model

from cnfmce.integrations.transformers import heal_prompts

TEXT = f"{prose(1, length=9)[0]} of the 好 naïve end.\n".encode()


@pytest.fixture(scope="module", params=["portable", "boundary"])
def stack(request, tok, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    ours = Tokenizer.from_tokens(tokens_of(tok), request.param, 3, ["<|endoftext|>", "<s>", "<s>x"])
    return ours, *save_tiny_model(ours, folder), folder


def generate(model, healed, **options):
    processors = [healed.logits_processor]
    return model.generate(**healed.inputs, logits_processor=processors, **options)


def test_a_prompt_may_end_at_any_byte(stack):
    ours, model, tokenizer, _ = stack
    prompts = [TEXT[:cut] for cut in [0, 1, *range(len(TEXT) - 24, len(TEXT) + 1)]]
    healed = heal_prompts(tokenizer, prompts)
    found = healed.decode_bytes(generate(model, healed, max_new_tokens=16, do_sample=False))
    for prompt, after in zip(prompts, found, strict=True):
        assert after.startswith(healed_greedy_bytes(model, ours, prompt, 2))


@pytest.mark.parametrize(
    "options",
    [
        {"do_sample": True, "top_k": 3, "num_return_sequences": 3},
        {"num_beams": 3, "num_return_sequences": 3},
        {"no_repeat_ngram_size": 1},
    ],
    ids=["sampling", "beams", "no repeats"],
)
def test_every_way_to_generate_writes_the_prompt_first(stack, options):
    ours, model, tokenizer, _ = stack
    prompts = ["<|endoftext|>in of", "<s>é!é!", "<s>in <s>"]
    healed = heal_prompts(tokenizer, prompts)
    assert all(healed.pending)
    sequences = generate(model, healed, max_new_tokens=8, **options)
    rows = zip(sequences.tolist(), healed.decode_bytes(sequences, False), strict=True)
    for row, (ids, after) in enumerate(rows):
        prompt = row // options.get("num_return_sequences", 1)
        padding = healed.inputs["attention_mask"][prompt].tolist().index(1)
        text = ours.decode_bytes(id for id in ids[padding:] if id < len(ours))
        assert text == prompts[prompt].encode() + after


@pytest.mark.parametrize("cost", ["portable", "boundary"])
def test_healing_follows_the_tokenizer_s_own_settings(tmp_path, cost):
    from tokenizers.processors import TemplateProcessing

    ours = Tokenizer.from_tokens(BYTES, cost, 3, ["<|endoftext|>", "<s>"])
    _, tokenizer = save_tiny_model(ours, tmp_path)

    def ids_of(prompt, **options):
        return heal_prompts(tokenizer, prompt, **options).inputs["input_ids"][0].tolist()

    assert ids_of("<s><new>") == [257, *b"<new"]
    assert ids_of("<s>a", split_special_tokens=True) == list(b"<s>")
    tokenizer.add_tokens(["<new>"])
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        "<s> $A <|endoftext|>", special_tokens=list(ours.special_tokens.items())
    )
    assert (ids_of("<new>"), ids_of("<new>", add_special_tokens=False)) == ([257, 258], [258])


@pytest.mark.skipif(version("transformers").startswith("4."), reason="those need version 5")
def test_healing_with_an_export_of_the_first_release():
    from transformers import AutoTokenizer

    folder = ROOT / "tests/fixtures/huggingface-boundary-1"
    healed = heal_prompts(AutoTokenizer.from_pretrained(folder, trust_remote_code=True), TEXT)
    ids, pending = Tokenizer.load(folder).encode_prompt(TEXT)
    assert (healed.inputs["input_ids"].tolist(), healed.pending) == ([ids], [pending])


def test_the_manual_s_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples("docs/reference/huggingface.md", tmp_path) == 4


def test_another_model_s_tokenizer_is_refused():
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    other = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE({"a": 0}, [])))
    with pytest.raises(InputError, match="cnfmce export"):
        heal_prompts(other, "a")


def test_the_example_trains_and_generates(stack, tmp_path, capsys):
    (tmp_path / "text").write_text("\n".join(prose(16, length=20)))
    runpy.run_path(f"{ROOT}/examples/train_tiny_model.py")["main"](stack[3], tmp_path / "text")
    printed = capsys.readouterr().out
    losses = list(map(float, re.findall(r"loss (\S+)", printed)))
    assert losses[-1] < losses[0] / 2
    assert len(printed.partition("generated: ")[2]) > 20
