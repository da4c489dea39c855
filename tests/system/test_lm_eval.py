"""lm-eval's own command line on a tiny model, against figures computed directly from the ids."""

import json
import os
import subprocess
import sys

import pytest
from support import ROOT, tokens_of

from cnfmce import Tokenizer

pytest.importorskip("lm_eval")

import torch
from lm_eval.api.instance import Instance
from tiny_models import healed_greedy_bytes, save_tiny_model

from cnfmce.integrations.lm_eval import CnfmceLM

# Each spans the end of a context of the example tasks, or ends with a stop text.
PHRASES = [b" is not None", b" value in", b" in range", b" = name", b": A", b".\n"]


@pytest.fixture(scope="module")
def stack(tok, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    ours = Tokenizer.from_tokens(tokens_of(tok) + PHRASES, special_tokens=["<|endoftext|>", "<s>"])
    return ours, *save_tiny_model(ours, folder, bos_token="<s>"), folder


def log_likelihood(model, given, scored):
    logits = model(torch.tensor([given + scored])).logits[0, len(given) - 1 : -1]
    return logits.log_softmax(-1)[range(len(scored)), scored].sum().item()


def requests(kind, arguments):
    return [Instance(kind, {}, pair, number) for number, pair in enumerate(arguments)]


@pytest.mark.environments  # lm-eval takes long to index its own tasks
def test_the_command_line_runs_both_kinds_of_task(stack, tmp_path):
    ours, model, _, folder = stack
    command = [sys.executable, "-m", "cnfmce.integrations.lm_eval", "--model", "cnfmce"]
    command += ["--model_args", f"pretrained={folder},trust_remote_code=True", "--device", "cpu"]
    command += ["--include_path", "examples/tasks", "--tasks", "python_choices,python_completion"]
    command += ["--batch_size", "4", "--log_samples", "--output_path", str(tmp_path)]
    environment = os.environ | {"HF_DATASETS_CACHE": str(tmp_path / "cache")}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]

    def samples(task):
        lines = next(tmp_path.rglob(f"samples_{task}_*")).read_text().splitlines()
        assert len(lines) == 8
        return [(row["doc"], row["resps"]) for row in map(json.loads, lines)]

    for question, responses in samples("python_choices"):
        choices = [f" {choice}" for choice in question["choices"]]
        shared, rests = ours.encode_choices(question["context"], choices)
        expected = [log_likelihood(model, shared, rest) for rest in rests]
        assert [float(found[0][0]) for found in responses] == pytest.approx(expected, abs=1e-3)
    for question, responses in samples("python_completion"):
        expected = healed_greedy_bytes(model, ours, question["context"], 8).decode().split("\n")[0]
        assert expected.startswith(responses[0][0])
        assert len(responses[0][0]) >= min(len(expected), 8)


@pytest.mark.parametrize(("add_bos_token", "start"), [(None, []), (True, [1006])])
def test_what_the_scores_start_from(stack, add_bos_token, start):
    ours, model, tokenizer, _ = stack
    evaluated = CnfmceLM(model, tokenizer=tokenizer, add_bos_token=add_bos_token)
    pairs = [("of: A:", " A"), ("", "of"), ("of: A:", " B"), ("<s>of", "!")]
    context, of = ours.encode("of: A"), ours.encode("of")
    expected = [
        log_likelihood(model, start + context, ours.encode(": A")),
        log_likelihood(model, [1006], of),
        log_likelihood(model, start + context, ours.encode(": B")),
        log_likelihood(model, [1006, *of], ours.encode("!")),
    ]
    found = evaluated.loglikelihood(requests("loglikelihood", pairs))
    assert [score for score, _ in found] == pytest.approx(expected, abs=1e-3)


def test_held_back_bytes_neither_stop_generation_nor_use_it_up(stack):
    ours, model, tokenizer, _ = stack
    evaluated = CnfmceLM(model, tokenizer=tokenizer)

    def generate(prompt, tokens):
        options = {"until": [".", "\n"], "max_gen_toks": tokens}
        return evaluated.generate_until(requests("generate_until", [(prompt, options)]))[0]

    prompt = "of the in.\n"
    assert ours.encode_prompt(prompt)[1].endswith(b".\n")
    expected = healed_greedy_bytes(model, ours, prompt, 3).decode()
    assert generate(prompt, 3) == expected
    assert generate(prompt, 1) == healed_greedy_bytes(model, ours, prompt, 1).decode()
    assert generate("7 " * 200 + prompt, 3)  # longer than the model's context
