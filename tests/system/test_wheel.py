"""The wheel, where no compiler and no Java is on the path."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from support import ROOT, prose

import cnfmce
from cnfmce import Tokenizer

BUILD_FILES = ("pyproject.toml", "setup.py", "README.md")
ENCODING_ONLY_BYTES = 100_000_000


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("cnfmce", "cython_ext"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.so", "*.pyc"))
    for name in BUILD_FILES:
        shutil.copy(ROOT / name, folder)
    pip("wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, folder)
    return next(folder.glob("*.whl"))


def environment_with(folder, *requirements):
    """Returns its site-packages, and a function that runs one of its programs."""
    venv.create(folder / "env")
    pip("--python", folder / "env/bin/python", "install", "--no-deps", *requirements)

    def run(program, *arguments):
        command = [folder / "env/bin" / program, *map(str, arguments)]
        return subprocess.check_output(command, cwd=folder, env={"PATH": ""}, text=True)

    return next(folder.glob("env/lib/*/site-packages")), run


def test_numpy_alone_is_enough_to_encode(wheel, tok, vocab, tmp_path):
    libraries, run = environment_with(tmp_path, wheel, "numpy")
    code = """
import json, pickle, sys, cnfmce
tok = pickle.loads(pickle.dumps(cnfmce.Tokenizer.load(sys.argv[1])))
ids = tok.encode_batch(sys.argv[2:])
print(json.dumps([ids, list(map(tok.decode, ids))]))
"""
    texts = prose(3, seed=4)
    assert json.loads(run("python", "-c", code, vocab, *texts)) == [tok.encode_batch(texts), texts]
    assert sum(file.stat().st_size for file in libraries.rglob("*")) < ENCODING_ONLY_BYTES


def test_it_trains_tokenizes_and_exports(wheel, corpus, tmp_path):
    libraries, run = environment_with(tmp_path, wheel)
    (libraries / "others.pth").write_text(sysconfig.get_path("purelib"))
    assert str(libraries) in run("python", "-c", "import cnfmce; print(cnfmce.__file__)")
    run("cnfmce", "train", corpus, "--output", "vocab", "--vocab-size", 1000, "--no-spark")
    run("cnfmce", "tokenize", "vocab", corpus, "--output", "shards", "--no-spark")
    run("cnfmce", "export", "vocab", "--output", "exported")
    assert (
        Tokenizer.load(tmp_path / "exported").fingerprint
        == cnfmce.train(corpus, 1000, spark=False).fingerprint
    )
    assert json.loads((tmp_path / "shards/_manifest.json").read_text())["documents"] == 180


def test_windows_is_sent_to_wsl():
    code = "import runpy, sys, Cython.Build; sys.platform = 'win32'; runpy.run_path('setup.py')"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert "WSL" in done.stderr
