"""Train a tiny Llama on the Parquet shards of `cnfmce tokenize`, and save it with its tokenizer.

python examples/train_on_shards.py SHARDS EXPORTED_TOKENIZER OUTPUT [--steps N]
"""

import argparse
import json
import sys
from pathlib import Path

import pyarrow.parquet as pq
import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import cnfmce

SPARE_ROWS = 129  # llama.cpp needs these after the last id
CONTEXT, BATCH = 128, 8


def read_ids(shards: Path) -> torch.Tensor:
    """All the documents in a row. Each already ends with the end-of-text id."""
    table = pq.read_table(sorted(shards.glob("*.parquet")))
    return torch.tensor(table["input_ids"].combine_chunks().flatten().to_numpy(), dtype=torch.long)


def main(shards: Path, exported: Path, output: Path, steps: int) -> None:
    written_with = json.loads((shards / "_manifest.json").read_text())["fingerprint"]
    if written_with != cnfmce.Tokenizer.load(exported).fingerprint:
        sys.exit(f"{shards} was written with another vocabulary than {exported}")
    tokenizer = AutoTokenizer.from_pretrained(exported, trust_remote_code=True)
    config = LlamaConfig(
        vocab_size=len(tokenizer) + SPARE_ROWS,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=CONTEXT,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    model = LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, betas=(0.9, 0.95))
    windows = read_ids(shards).unfold(0, CONTEXT, 1)
    for step in range(1, steps + 1):
        batch = windows[torch.randint(len(windows), (BATCH,))]
        loss = model(batch, labels=batch).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == 1 or step % 100 == 0:
            print(f"step {step}: loss {loss.item():.2f}")
    model.save_pretrained(output)
    tokenizer.save_pretrained(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("shards", "exported", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=600)
    main(**vars(parser.parse_args()))
