"""The tools that CI does not install: transformers 4, lm-eval's tasks, vLLM and llama.cpp.

Each library goes into an environment that lies over this one. llama.cpp comes from PATH, or else
from conda-forge through micromamba.
"""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from installing import TESTS, run, run_tests
from support import ROOT, free_port, prose, tokens_of, wait_for

from cnfmce import Tokenizer
from cnfmce._vocabulary.foreign.names import portable_score

pytestmark = pytest.mark.environments
pytest.importorskip("torch")

# What vLLM imports on the way to its tokenizers. All that it requires would bring in CUDA.
VLLM_IMPORTS = """aiohttp blake3 cachetools cbor2 cloudpickle einops fastapi ijson llguidance<1.8
mistral_common msgspec openai orjson oss-harmony partial-json-parser prometheus_client protobuf
py-cpuinfo pybase64 python-json-logger pyzmq transformers<5.26 uvloop xgrammar==0.2.9"""


def python_with(folder, *requirements):
    venv.create(folder)
    site_packages = next(folder.glob("lib/*/site-packages"))
    beneath = sysconfig.get_path("purelib")
    (site_packages / "beneath.pth").write_text(f"import site; site.addsitedir({beneath!r})\n")
    run(folder / "bin/python", "-m", "pip", "install", "--no-compile", *requirements)
    (folder / "bin/cnfmce").write_text(f'#!/bin/sh\nexec {folder}/bin/python -m cnfmce "$@"\n')
    (folder / "bin/cnfmce").chmod(0o755)
    return folder / "bin/python"


def run_over(python, *paths, **environment):
    tests = ["-m", "", *(TESTS / path for path in paths)]
    printed = run_tests(python, *tests, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **environment)
    assert "could not import" not in printed


@pytest.fixture(scope="module")
def lm_eval_python(tmp_path_factory):
    return python_with(tmp_path_factory.mktemp("lm-eval"), "lm-eval[hf]>=0.4.13")


@pytest.fixture(scope="module")
def llama_cpp(tmp_path_factory):
    if found := shutil.which("llama-tokenize"):
        return Path(found).parent
    assert shutil.which("micromamba"), "these tests need llama.cpp or micromamba on PATH"
    prefix = tmp_path_factory.mktemp("llama.cpp") / "prefix"
    run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "llama.cpp=*=cpu*")
    return prefix / "bin"


def test_transformers_4(tmp_path):
    python = python_with(tmp_path / "env", "transformers==4.57.*")
    run_over(python, "export/test_huggingface.py", "integrations", "system/test_generation.py")


def test_transformers_4_and_5_load_what_the_other_saved(tok, tmp_path):
    ours = Tokenizer.from_tokens(tokens_of(tok), special_tokens=["<|endoftext|>", "<s>", "<x>"])
    ours.export(tmp_path / "0", bos_token="<s>")
    code = """
import sys, transformers
step, text = int(sys.argv[1]), sys.argv[2]
tokenizer = transformers.AutoTokenizer.from_pretrained(str(step), trust_remote_code=True)
if step == 0:
    tokenizer.add_tokens(["ñ"])
    tokenizer.add_bos_token = True
assert tokenizer.decode(tokenizer.encode(text)) == "<s>" + text
print(tokenizer.encode(text))
tokenizer.save_pretrained(str(step + 1))
"""
    older = python_with(tmp_path / "env", "transformers==4.57.*")
    for step, python in enumerate([sys.executable, older, sys.executable]):
        ids = json.loads(run(python, "-c", code, step, "ñ of the<x>", cwd=tmp_path))
        assert ids == [1000, 1002, *ours.encode(" of the<x>", "all")]


def test_lm_eval(lm_eval_python):
    run_over(lm_eval_python, "system/test_lm_eval.py")


def test_vllm(tmp_path):
    python = python_with(tmp_path / "env", *VLLM_IMPORTS.split())
    run(python, "-m", "pip", "install", "--no-compile", "--no-deps", "vllm==0.35.0")
    run_over(python, "system/test_vllm.py", VLLM_NO_USAGE_STATS="1")


@pytest.fixture(scope="module")
def portable(tok):
    tokens = [*tokens_of(tok), b"<unk>"]
    special = ["<|endoftext|>", "<|im_start|>"]
    return Tokenizer.from_tokens(tokens, "portable", 3, special, atomic_tokens=["<think>"])


def test_llama_tokenize_gives_our_ids(llama_cpp, portable, tmp_path):
    portable.export(tmp_path / "out", "gguf")
    text = " ".join(prose(30, seed=7)) + "  a<think>\t😀 é▁<unk> <|im_start|>\\n\r\n"
    (tmp_path / "text").write_bytes(text.encode())
    command = [llama_cpp / "llama-tokenize", "--model", tmp_path / "out/vocabulary.gguf"]
    command += ["--file", tmp_path / "text", "--ids", "--no-escape", "--log-disable"]
    for flags, allowed in (([], "all"), (["--no-parse-special"], ())):
        theirs, ours = json.loads(run(*command, *flags)), portable.encode(text, allowed)
        assert portable.decode(theirs) == text
        assert sum(map(portable_score, theirs)) == sum(map(portable_score, ours))  # ties differ
        assert theirs[-20:] == ours[-20:]


def test_llama_cpp_generates_what_transformers_does(llama_cpp, portable, tmp_path):
    from tiny_models import greedy_ids, save_tiny_model

    model, tokenizer = save_tiny_model(portable, tmp_path / "model")
    convert = runpy.run_path(f"{ROOT}/examples/llama_to_gguf.py")["main"]
    convert(tmp_path / "model", tmp_path / "tiny.gguf")
    portable.export(tmp_path / "out", "gguf", model=tmp_path / "tiny.gguf")
    command = [llama_cpp / "llama-completion", "--model", tmp_path / "out/tiny.gguf", "--temp", 0]
    command += ["--predict", 24, "--no-conversation", "--no-display-prompt", "--threads", 1]
    command += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
    for prompt in (*prose(3, length=6), "naïve 😀<think>"):
        generated = greedy_ids(model, tokenizer.encode(prompt), 24)
        assert len(set(generated)) > 12
        expected = tokenizer.decode(generated, skip_special_tokens=True)
        assert run(*command, "--prompt", prompt).rstrip("\n") == expected.rstrip("\n")


def test_llama_server_stops_at_a_turns_end_and_fills_in_the_middle(llama_cpp, tok, tmp_path):
    from tiny_models import save_tiny_model

    fim = {f"fim_{part}_token": f"<|{part}|>" for part in ("prefix", "suffix", "middle")}
    fim = {
        role: name.replace("|", "|our ", 1) for role, name in fim.items()
    }  # none that it guesses
    names = ["<|endoftext|>", "<|turn_end|>", *fim.values()]
    ours = Tokenizer.from_tokens(tokens_of(tok), "portable", 3, names)
    save_tiny_model(ours, tmp_path / "model")
    runpy.run_path(f"{ROOT}/examples/llama_to_gguf.py")["main"](
        tmp_path / "model", tmp_path / "m.gguf"
    )
    template = "{% for m in messages %}{{ m.content + '<|turn_end|>' }}{% endfor %}"
    ours.export(tmp_path / "out", "gguf", model=tmp_path / "m.gguf", chat_template=template, **fim)
    port = free_port()

    def post(path, **body):
        request = Request(f"http://127.0.0.1:{port}/{path}", json.dumps(body).encode())
        with suppress(OSError):
            return json.load(build_opener(ProxyHandler({})).open(request))

    command = [llama_cpp / "llama-server", "--model", tmp_path / "out/m.gguf", "--offline"]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as server:
        try:
            ends_at_once = [[ours.special_tokens["<|turn_end|>"], 100]]
            reply = wait_for(
                lambda: post("completion", prompt="a", n_predict=9, logit_bias=ends_at_once), 60
            )
            filled = post("infill", input_prefix="of", input_suffix=" end", n_predict=4)
        finally:
            server.terminate()
    assert (reply["stop_type"], reply["tokens_predicted"]) == ("eos", 1)
    assert filled["prompt"] == "<|our prefix|>of<|our suffix|> end<|our middle|>"


def test_the_shipping_guide(lm_eval_python, llama_cpp, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    folders = [lm_eval_python.parent, os.environ["PATH"], llama_cpp]
    environment = {"PATH": ":".join(map(str, folders)), "HF_DATASETS_CACHE": f"{tmp_path}/cache"}
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guides/shipping.md").read_text(), re.S)
    printed = [run("sh", "-ec", block, cwd=tmp_path, **environment) for block in blocks]
    *_, training, scores, generation = printed
    losses = list(map(float, re.findall(r"loss (\S+)", training)))
    assert losses[-1] < losses[0] - 2
    assert re.search(r"python_choices.*acc.*\d\.\d", scores)
    assert re.search(r"python_completion.*exact_match.*\d", scores)
    assert len(generation.partition("def __init__(self):")[2].strip()) > 10
