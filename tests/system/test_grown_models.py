"""Fine-tuning tiny models with a grown tokenizer: the trainer, its example, and the trial."""

import json
import random
import runpy
from types import SimpleNamespace

import pytest
from docstrings import run_docstring
from small_bpes import chat, save_family, write_chats
from support import ROOT

import cnfmce
from cnfmce import InputError

pytest.importorskip("trl")

import torch
from datasets import Dataset, load_dataset
from peft import LoraConfig, PeftModel
from tiny_models import tiny_gemma_4
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import SFTConfig

from cnfmce.integrations.transformers import resize_for_extension
from cnfmce.integrations.trl import GrownTrainer

REPLIES = {"a": '{"tool": "forecast"}', "b": '{"tool": "reservation"}'}


def llama(rows, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=rows, num_attention_heads=2, **sizes, **options))


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """The last letter of a request decides its reply. The model is published in bfloat16."""
    torch.set_num_threads(1)
    folder, rng = tmp_path_factory.mktemp("task"), random.Random(0)
    model, grown, data = (str(folder / name) for name in ("model", "grown", "data"))
    chats = [chat(f"{n} {key}", REPLIES[key]) for n, key in enumerate(rng.choices("ab", k=400))]
    file = write_chats(folder / "chats.jsonl", chats)
    size = len(AutoTokenizer.from_pretrained(save_family("qwen", folder / "model")))
    llama(size, initializer_range=0.2).bfloat16().save_pretrained(model)
    new = cnfmce.grow(model, file, grown, spark=False)["new_tokens"]
    cnfmce.tokenize(grown, file, data, chat=True, spark=False)
    return SimpleNamespace(**locals())


@pytest.fixture
def trainer_for(task, tmp_path):
    def make(model=None, data=task.data, tokenizer=task.grown, lora=False, **settings):
        settings = {"max_steps": 3, "bf16": False, "gradient_checkpointing": False} | settings
        config = SFTConfig(tmp_path / "out", use_cpu=True, disable_tqdm=True, **settings)
        adapters = LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj", "v_proj"])
        options = {"train_dataset": data, "peft_config": adapters if lora else None}
        return GrownTrainer(model or task.model, config, tokenizer=tokenizer, **options)

    return make


def tables_of(model):
    return [rows.data for rows in model.parameters() if len(rows) == model.config.vocab_size]


@pytest.mark.parametrize("lora", [True, False])
@pytest.mark.parametrize("kind", ["tied", "spare rows", "gemma 4"])
def test_the_new_rows_learn_at_their_own_rate(task, trainer_for, tmp_path, kind, lora):
    def make():
        torch.manual_seed(0)
        if kind == "gemma 4":
            return tiny_gemma_4(task.size)
        return llama(task.size + 64 * (kind != "tied"), tie_word_embeddings=kind == "tied")

    trainer = trainer_for(make(), lora=lora, learning_rate=1e-6, weight_decay=0.1, bf16=lora)
    trainer.train()
    trainer.save_model()
    ids = resize_for_extension(before := make(), new=task.grown)
    after, report = AutoModelForCausalLM.from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not any(report.values())
    assert len(tables_of(after)) == (1 if kind == "tied" else 2)
    for first, last in zip(tables_of(before), tables_of(after), strict=True):
        moved = (first - last).abs().amax(1)
        assert moved[ids].min() > 2e-4
        assert moved[:400].max() < 1e-5
        assert moved[:400].any() != lora


def test_chats_become_a_model_that_answers_and_stops(task, trainer_for, tmp_path):
    """As in a base model, the tokens that it never saw share a row, and it ends at another."""
    model = AutoModelForCausalLM.from_pretrained(task.model, dtype=torch.float32)
    for rows in tables_of(model):
        rows[-4:] = rows[-4].clone()
    chats = Dataset.from_list(task.chats)
    options = {"max_steps": 250, "learning_rate": 0.02, "assistant_only_loss": True}
    trainer = trainer_for(model, chats, lora=True, **options)
    trainer.train()
    trainer.save_model()
    assert trainer.evaluate(task.file)["eval_mean_token_accuracy"] == 1

    tuned = AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert tuned.dtype == torch.bfloat16
    for key, reply in REPLIES.items():
        prompt = tokenizer.apply_chat_template(
            chat(f"987 {key}")["messages"], add_generation_prompt=True, return_tensors="pt"
        )
        written = tuned.generate(**prompt, max_new_tokens=9)[0, prompt["input_ids"].shape[1] :]
        assert tokenizer.decode(written) == reply + "<|im_end|>"

    before = [rows.clone() for rows in tables_of(tuned)]
    assert all(map(torch.equal, before, tables_of(trainer_for(tuned).model)))


@pytest.mark.parametrize("lora", [True, False])
def test_a_checkpoint_has_the_new_rows(task, trainer_for, tmp_path, lora):
    whole, resumed = (trainer_for(lora=lora, max_steps=4, save_steps=2) for _ in range(2))
    whole.train()
    resumed.train(str(tmp_path / "out/checkpoint-2"))
    assert all(map(torch.allclose, tables_of(whole.model), tables_of(resumed.model)))
    if lora:
        resize_for_extension(base := llama(task.size), new=task.grown)
        loaded = PeftModel.from_pretrained(base, tmp_path / "out/checkpoint-4")
        assert all(map(torch.allclose, tables_of(whole.model), tables_of(loaded)))


def test_what_would_fail_silently_is_refused(task, trainer_for, tmp_path, caplog):
    other, plain = tmp_path / "other", tmp_path / "plain"
    cnfmce.grow(task.model, task.file, other, add=1, spark=False)
    cnfmce.tokenize(task.model, task.file, plain, chat=True, spark=False)
    for cause, options in {
        "has other new tokens": {"tokenizer": other},
        "has none of the labels or new tokens": {"data": plain},
        "does not say which new tokens": {"data": load_dataset(task.data, split="train")},
        "hold none of the new tokens": {"data": Dataset.from_list([chat("Hi", "Bye")])},
        "would cut its reply off": {"max_length": 10},
        "tuned with other": {"model": trainer_for().model, "tokenizer": other, "data": task.file},
    }.items():
        with pytest.raises(InputError, match=cause):
            trainer_for(**options)
    assert "has no new tokens" not in caplog.text
    trainer_for(tokenizer=task.model, data=plain)
    assert "has no new tokens" in caplog.text
    long = Dataset.from_list([chat("7" * 1100, REPLIES["a"])])
    assert len(trainer_for(data=long).train_dataset[0]["labels"]) > 1100
    trainer_for(lora=True).model.save_pretrained(tmp_path / "out")
    with pytest.raises(InputError, match="holds adapters"):
        trainer_for()


def test_the_examples_run(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("model", "grown", "chats.jsonl"):
        (tmp_path / name).symlink_to(task.folder / name)
    run_docstring(GrownTrainer)
    monkeypatch.setattr(
        "sys.argv", ["", "model", "grown", task.data, "lora", "--lora", "--epochs=.1"]
    )
    runpy.run_path(f"{ROOT}/examples/fine_tune_grown.py", run_name="__main__")
    for folder in ("tuned", "lora"):
        assert AutoTokenizer.from_pretrained(folder).decode([task.size]) == task.new[0]["text"]


def test_a_trial_counts_exact_answers_on_unseen_chats(task, cli, tmp_path):
    unseen = [chat(f"{number} a", REPLIES["ab"[number % 4 == 0]]) for number in range(500, 540)]
    heldout = write_chats(tmp_path / "b.jsonl", unseen)
    flags = ["--seeds", 1, "--learning-rate", 0.02, "--json"]
    printed = cli("trial", task.grown, task.file, heldout, "--heldout", heldout, *flags)
    own, grown = json.loads(printed.out)
    assert printed.err.index("on 400 chats, each with 40 questions") < printed.err.index("% exact")
    assert "cannot show a loss" not in printed.err
    assert grown["exact"] == 0.75
    assert grown["exact_interval"] == pytest.approx([0.61, 0.89], abs=0.01)
    assert grown["change"] == pytest.approx(grown["exact"] - own["exact"])
    assert grown["tokens"] < own["tokens"] / 2


def test_a_trial_asks_the_chats_that_grow_held_back(task, cli, vocab, tmp_path):
    held = cnfmce.grow(task.model, task.file, tmp_path / "grown", spark=False)["held_back"]
    printed = cli("trial", tmp_path / "grown", task.file, "--examples", 16, "--seeds", 1, "--lora")
    assert f"% of {held}" in printed.out
    assert "cannot show a loss" in printed.err
    assert "--tokens only has" in cli("trial", task.grown, task.file, "--tokens", 9, status=2).err
    assert "--lora only has" in cli("trial", vocab, task.file, "--lora", status=2).err
    assert "--model" in cli("trial", ROOT / "tests/fixtures/grown-1", task.file, status=2).err
