"""What pyproject.toml requires is enough: at its lowest versions, and with each extra alone."""

import os

import pytest
from connect_server import connect_server
from installing import EXTRAS, IN_PARALLEL, PROJECT, TESTS, environment_with, run, run_tests
from packaging.requirements import Requirement
from packaging.version import Version
from rivals import write_all
from support import ROOT, prose, tokens_of, write_jsonl

from cnfmce import Tokenizer

pytestmark = pytest.mark.environments

TEST_TOOLS = [line for line in EXTRAS["test"] if not line.startswith("cnfmce")]
# Apart, because some extras raise the lowest Spark or transformers.
SYSTEM_TESTS = {
    "s3,huggingface,gguf,rivals": "spark processes evaluate_on_spark object_store store",
    "connect": "connect",
    "trial,lm-eval": "trial lm_eval generation",
}
# A command that needs the extra, and some of what it prints.
USES = {
    "connect": ("cnfmce train corpus -o out --vocab-size 500 --remote $REMOTE", "500 tokens"),
    "s3": (
        "cnfmce rebuild corpus --heldout heldout --store $BUCKET/s --vocab-size 500 --no-spark",
        "published",
    ),
    "sentencepiece": ("echo of the | cnfmce encode sp.model | cnfmce decode sp.model", "of the"),
    "huggingface": (
        f"cnfmce export vocab -o out --chat-template {ROOT}/examples/chatml.jinja && "
        "python -c 'import transformers\n"
        """print(transformers.AutoTokenizer.from_pretrained("out")("a"))'""",
        "[97]",
    ),
    "grow": ("python -c 'import peft, cnfmce.integrations.trl as t; print(t.__all__)'", "Trainer"),
    "gguf": ("cnfmce export vocab --format gguf -o out && ls out", "vocabulary.gguf"),
    "lm-eval": (
        f"cd {ROOT} && python -P -m cnfmce.integrations.lm_eval --model cnfmce --device cpu "
        "--model_args pretrained=$OLDPWD/model --include_path examples/tasks "
        "--tasks python_choices,python_completion",
        "exact_match",
    ),
    "rivals": (
        "cnfmce evaluate vocab corpus --against bpe --bpe-text corpus --against sp.model "
        "--against bpe.tiktoken --pattern '\\s*\\S+|\\s+' --html report.html",
        "than sp.model",
    ),
    "trial": (
        "cnfmce trial vocab corpus --heldout heldout --model-size tiny --tokens 3000 --seeds 2 "
        "--runs runs --html trial.html",
        "baseline",
    ),
    # They run from a copy, since in the checkout they would not import the wheel's cnfmce.
    "benchmarks": (
        f"cp -r {ROOT}/benchmarks {ROOT}/tests .; for file in benchmarks/*/*.py; "
        "do python -m $(echo ${file%.py} | tr / .) --help; done",
        "corpus",
    ),
}


def requirements_of(lines):
    for requirement in map(Requirement, lines):
        if requirement.name == "cnfmce":
            for extra in requirement.extras:
                yield from requirements_of(EXTRAS[extra])
        elif not requirement.marker or requirement.marker.evaluate():
            yield requirement


def lowest_versions(extras):
    lowest = {}
    for requirement in requirements_of([*PROJECT["dependencies"], f"cnfmce[{extras}]"]):
        [bound] = (Version(part.version) for part in requirement.specifier if part.operator == ">=")
        lowest[requirement.name] = max(bound, lowest.get(requirement.name, bound))
    return [f"{name}=={version}" for name, version in lowest.items()]


def test_every_extra_for_users_is_tried():
    assert set(USES) == {extra for extra in EXTRAS if not extra.startswith("test")}


@pytest.mark.parametrize("extras", SYSTEM_TESTS)
def test_the_lowest_versions(dist, tmp_path, extras):
    (tmp_path / "pins.txt").write_text("\n".join(lowest_versions(extras)))
    wanted = [f"{dist['wheel']}[{extras}]", *TEST_TOOLS, "--constraint", "pins.txt"]
    python = environment_with(tmp_path, *wanted) / "python"
    tests = [TESTS / f"system/test_{name}.py" for name in SYSTEM_TESTS[extras].split()]
    run_tests(python, *IN_PARALLEL, *tests)
    if "huggingface" in extras:
        run_tests(python, *IN_PARALLEL, TESTS, "--ignore", TESTS / "system")


@pytest.fixture
def variables(request, extra, tok, tmp_path):
    """Makes what the extra's command names: files, and a server whose URL it returns."""
    write_jsonl(tmp_path / "corpus/a.jsonl", prose(60))
    write_jsonl(tmp_path / "heldout/a.jsonl", prose(5, seed=9))
    write_all(tmp_path)
    ours = Tokenizer.from_tokens(tokens_of(tok), "portable", special_tokens=["<|endoftext|>"])
    ours.save(tmp_path / "vocab")
    if extra == "lm-eval":
        pytest.importorskip("tiny_models").save_tiny_model(ours, tmp_path / "model")
    if extra == "connect":
        with connect_server(tmp_path) as url:
            yield {"REMOTE": url}
    else:
        yield {"BUCKET": request.getfixturevalue("bucket")} if extra == "s3" else {}


@pytest.mark.parametrize("extra", USES)
def test_an_extra_alone(dist, variables, tmp_path, extra):
    (tmp_path / "pins.txt").write_text("\n".join(EXTRAS["test-torch"]))  # which installs nothing
    programs = environment_with(tmp_path, f"{dist['wheel']}[{extra}]", "--constraint", "pins.txt")
    command, expected = USES[extra]
    variables |= {"PATH": f"{programs}:{os.environ['PATH']}", "HF_HOME": str(tmp_path / "cache")}
    assert expected in run("sh", "-ec", command, cwd=tmp_path, **variables)
