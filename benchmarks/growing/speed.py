"""The time that the models of accuracy.py take in llama-server, with and without n-gram caches.

The servers take turns, so that a change in the machine's speed meets them alike.
"""

import argparse
import gzip
import json
import runpy
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import cnfmce
from benchmarks.common import print_table

Messages = list[dict[str, str]]
Answerer = Callable[[Messages], dict[str, Any]]
CACHES = Path(__file__).parents[2] / "examples/ngram_caches.py"
MODELS = {"its own": "own-1200", "grown": "grown-1200"}
LONGEST_ANSWER = 110  # tokens
CONTEXT = 512  # tokens for each request
TURNS = 3


def prepare(folder: Path, converter: Path, chats: Path) -> None:
    """Write the model with 8-bit weights, and the caches of the training replies."""
    if not folder.with_suffix(".gguf").exists():
        cnfmce.tokenize(folder, chats, f"{folder}-data", chat=True, spark=False, overwrite=True)
        runpy.run_path(str(CACHES))["write_caches"](f"{folder}-data", str(folder))
        options = ["--outfile", folder.with_suffix(".gguf"), "--outtype", "q8_0"]
        subprocess.run([sys.executable, converter, folder, *options], check=True)


def serve(stack: ExitStack, *flags: object) -> Answerer:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = ["llama-server", "--host", "127.0.0.1", "--port", port, "--offline", "--log-disable"]
    server = stack.enter_context(subprocess.Popen(list(map(str, [*command, *flags]))))
    stack.callback(server.terminate)

    def answer(messages: Messages) -> dict[str, Any]:
        body = {"messages": messages, "temperature": 0, "max_tokens": LONGEST_ANSWER}
        request = Request(f"http://127.0.0.1:{port}/v1/chat/completions", json.dumps(body).encode())
        return json.load(build_opener(ProxyHandler({})).open(request))

    while server.poll() is None:
        with suppress(OSError):
            answer([{"role": "user", "content": "Ready?"}])
            return answer
        time.sleep(0.2)
    sys.exit("llama-server did not start")


def compare(answerers: dict[str, Answerer], chats: list[Messages], parallel: int) -> None:
    seconds, results = dict.fromkeys(answerers, 0.0), {name: [] for name in answerers}
    with ThreadPoolExecutor(parallel) as pool:
        for some in (chats[turn::TURNS] for turn in range(TURNS)):
            for name, answer in answerers.items():
                started = time.perf_counter()
                results[name] += zip(some, pool.map(answer, [c[:-1] for c in some]), strict=True)
                seconds[name] += time.perf_counter() - started

    def row(name: str) -> list[object]:
        timings = [found["timings"] for _, found in results[name]]
        passes = sum(t["predicted_n"] - t.get("draft_n_accepted", 0) for t in timings)
        texts = ((c[-1], found["choices"][0]["message"]) for c, found in results[name])
        return [
            name,
            round(1000 * seconds[name] / len(chats)),
            f"{seconds['its own'] / seconds[name]:.2f}x",
            f"{passes / len(chats):.1f}",
            sum(reply["content"] == written["content"] for reply, written in texts),
        ]

    headings = ["ms for an answer", "speed", "passes", f"exact, of {len(chats)}"]
    print_table([f"{parallel} at a time", *headings], map(row, answerers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with replies/calls-heldout.jsonl.gz")
    parser.add_argument("converter", type=Path, help="llama.cpp's convert_hf_to_gguf.py")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks/growing"))
    parser.add_argument("--parallel", type=int, default=1, help="requests at a time")
    parser.add_argument("--every", type=int, default=7, help="ask one chat in so many")
    given = parser.parse_args()
    with gzip.open(given.corpus / "replies/calls-heldout.jsonl.gz") as lines:
        chats = [json.loads(line)["messages"] for line in lines][:: given.every]
    with ExitStack() as stack:
        answerers = {}
        for name, folder in ((name, given.work / folder) for name, folder in MODELS.items()):
            prepare(folder, given.converter, given.corpus / "replies/calls-train.jsonl.gz")
            flags = ["--model", f"{folder}.gguf", "--parallel", given.parallel]
            flags += ["--ctx-size", CONTEXT * given.parallel]
            answerers[name] = serve(stack, *flags)
            flags += ["--spec-type", "ngram-cache"]
            flags += ["-lcs", f"{folder}.static", "-lcd", f"{folder}.dynamic"]
            answerers[f"{name}, with caches"] = serve(stack, *flags)
        compare(answerers, chats, given.parallel)


if __name__ == "__main__":
    main()
