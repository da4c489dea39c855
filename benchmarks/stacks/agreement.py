"""Our ids in transformers and in llama.cpp, on held-out passages of all six kinds.

Run it once under each version of transformers. llama.cpp is measured if it is on PATH.
"""

import gc
import json
import operator
import shutil
import subprocess
import tempfile
import time
from itertools import accumulate, compress
from pathlib import Path
from typing import Any

import cnfmce
from benchmarks import common

PASSAGE_CHARACTERS, PASSAGES_PER_KIND = 1500, 167
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = Path(__file__).parents[2] / "examples/chatml.jinja"


def passages(texts: list[str]) -> list[str]:
    """Evenly spread over the text."""
    text = "\n\n".join(texts)
    step = (len(text) - PASSAGE_CHARACTERS) // PASSAGES_PER_KIND
    starts = [number * step for number in range(PASSAGES_PER_KIND)]
    return [text[start : start + PASSAGE_CHARACTERS].strip() for start in starts]


def vocabulary(arguments: Any, cost: str) -> cnfmce.Tokenizer:
    """One for all six kinds. No token joins a line to the next, as a chat template needs."""
    folder = arguments.work / f"stacks-{cost}"
    if not folder.exists():
        inputs = [arguments.corpus / "train" / kind for kind in common.KINDS]
        sources = [
            {"name": path.name, "paths": [str(path)], "sample": common.sample_for(path, 5)}
            for path in inputs
        ]
        settings = {
            "preset": "paper",
            "cost": cost,
            "cross_lines": False,
            "special_tokens": SPECIAL_TOKENS,
        }
        cnfmce.train(vocab_size=32_768, output=folder, sources=sources, spark=False, **settings)
    return cnfmce.Tokenizer.load(folder)


def assistant_words(tokenizer: Any, question: str, reply: str) -> str:
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]
    chat = tokenizer.apply_chat_template(
        messages, return_dict=True, return_assistant_tokens_mask=True
    )
    return tokenizer.decode(list(compress(chat["input_ids"], chat["assistant_masks"])))


def timed_batch(tokenizer: Any, texts: list[str]) -> tuple[list[list[int]], str]:
    """The ids and the speed of one call, since a second one would find the texts cached."""
    tokenizer(["A first call starts the threads."] * 2)
    gc.collect()
    wall, cpu = time.perf_counter(), time.process_time()
    batch = tokenizer(texts)["input_ids"]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    megabytes = common.size_of(texts) / 1e6
    return batch, f"{megabytes / wall:.1f} | {megabytes / cpu:.1f}"


def measure_transformers(ours: cnfmce.Tokenizer, texts: list[str], folder: Path) -> str:
    from transformers import AutoTokenizer

    ours.export(folder, chat_template=TEMPLATE)
    theirs = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
    batch, speed = timed_batch(theirs, texts)
    same = sum(ids == ours.encode(text, "all") for ids, text in zip(batch, texts, strict=True))
    exact = sum(
        assistant_words(theirs, question[:80], reply) == f"{reply}<|im_end|>"
        for question, reply in zip(reversed(texts), texts, strict=True)
    )
    return f"{same:,} of {len(texts):,} | {exact:,} of {len(texts):,} | {speed}"


def spans(ours: cnfmce.Tokenizer, ids: list[int]) -> set[tuple[int, int]]:
    lengths = [len(ours.token_bytes(token)) for token in ids]
    return set(zip(accumulate(lengths), ids, strict=True))


def measure_llama_cpp(ours: cnfmce.Tokenizer, text: str, folder: Path) -> str:
    (folder / "text").write_bytes(text.encode())
    command = ["llama-tokenize", "--model", folder / "vocabulary.gguf", "--file", folder / "text"]
    command += ["--ids", "--no-escape", "--no-parse-special", "--log-disable"]
    theirs, ids = json.loads(subprocess.check_output(command)), ours.encode(text)
    same_index = sum(map(operator.eq, theirs, ids)) / len(ids)
    same_bytes = len(spans(ours, theirs) & spans(ours, ids)) / len(ids)
    same_text = "yes" if ours.decode(theirs) == text else "no"
    return f"{len(ids):,} | {len(theirs):,} | {same_index:.3%} | {same_bytes:.3%} | {same_text}"


def main() -> None:
    import transformers

    arguments = common.parser(__doc__).parse_args()
    heldout = {kind: common.documents(arguments.corpus / "heldout" / kind) for kind in common.KINDS}
    texts = [passage for documents in heldout.values() for passage in passages(documents)]
    with tempfile.TemporaryDirectory() as scratch:
        print("| transformers | cost | our ids | exact masks | MB/s | MB per CPU-second |")
        for cost in ("portable", "boundary"):
            row = measure_transformers(vocabulary(arguments, cost), texts, Path(scratch, cost))
            print(f"| {transformers.__version__} | `{cost}` | {row} |")
        if shutil.which("llama-tokenize"):
            ours, folder = vocabulary(arguments, "portable"), Path(scratch, "gguf")
            ours.export(folder, "gguf")
            print("\n| kind | our ids | its ids | same by index | same by bytes | same text |")
            for kind, documents in heldout.items():
                print(f"| {kind} | {measure_llama_cpp(ours, chr(10).join(documents), folder)} |")


if __name__ == "__main__":
    main()
