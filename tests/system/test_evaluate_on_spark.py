"""evaluate on Spark."""

import json

import rivals
from support import prose

import cnfmce


def test_spark_gives_the_same_figures(spark, vocab, tmp_path):
    files, folder = rivals.write_all(tmp_path), tmp_path / "heldout"
    folder.mkdir()
    for seed in range(3):
        records = ({"text": text, "half": n % 2} for n, text in enumerate(prose(60, seed=seed)))
        (folder / f"{seed}.jsonl").write_text("\n".join(map(json.dumps, records)))
    arguments = (vocab, [folder, folder / "1.jsonl"], [files["bpe"], files["tiktoken"]])
    options = {"pattern": rivals.PATTERN, "by": "half", "partitions": 3}
    local = cnfmce.evaluate(*arguments, **options)
    assert len(local) == 20
    assert cnfmce.evaluate(*arguments, **options, spark=spark).equals(local)
