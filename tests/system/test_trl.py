"""The recipe for one of our own vocabularies in TRL."""

import json
import runpy

import pytest
from support import ROOT, prose

pytest.importorskip("trl")


def test_the_loss_covers_each_completion_and_no_token_that_lies_in_its_prompt(tok, tmp_path):
    from tiny_models import save_tiny_model

    save_tiny_model(tok, tmp_path / "model")
    rows = [{"prompt": f"{text} of", "completion": " the end"} for text in prose(8, length=5)]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    make_trainer = runpy.run_path(f"{ROOT}/examples/fine_tune_with_trl.py")["make_trainer"]
    trainer = make_trainer(*(str(tmp_path / name) for name in ("model", "a.jsonl", "out")))
    joined = 0
    for row, example in zip(rows, trainer.train_dataset, strict=True):
        batch, whole = trainer.data_collator([example]), row["prompt"] + " the end<|endoftext|>"
        scored = [id for id in batch["labels"][0].tolist() if id >= 0]
        assert batch["input_ids"][0].tolist() == tok.encode(whole, "all")
        assert tok.decode(scored).endswith(" the end<|endoftext|>")
        assert len(tok.decode(scored[1:])) < len(" the end<|endoftext|>")
        joined += not tok.decode(scored).startswith(" the")
    assert joined
    assert trainer.train().training_loss > 0
