"""New environments, and the last commit built to install in them."""

import os
import subprocess
import sys
import tempfile
import tomllib

from support import ROOT

TESTS = ROOT / "tests"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
IN_PARALLEL = ("--numprocesses", 2, "--dist", "loadfile")


def run(*command, cwd=ROOT, **environment):
    """Returns what the command printed."""
    inherited = {k: v for k, v in os.environ.items() if k not in ("PYSPARK_PYTHON", "SPARK_HOME")}
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    return done.stdout


def environment_with(folder, *requirements, python=sys.executable):
    """Returns the folder of its programs."""
    run(python, "-m", "venv", folder / "env")
    run(folder / "env/bin/pip", "install", "--no-compile", *requirements, cwd=folder)
    return folder / "env/bin"


def run_tests(python, *arguments, **environment):
    """Outside the checkout, so that every process imports the cnfmce that `python` has."""
    with tempfile.TemporaryDirectory() as folder:
        printed = run(python, "-m", "pytest", "--quiet", *arguments, cwd=folder, **environment)
    assert " passed" in printed
    return printed
