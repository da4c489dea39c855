"""The kernels under clang, and on an emulated Arm processor.

On Debian, these need clang, gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, qemu-user and mmdebstrap.
"""

import sys

import pytest
from installing import IN_PARALLEL, PROJECT, TESTS, run, run_tests

import cnfmce

pytestmark = pytest.mark.environments

ENCODER_TESTS = [TESTS / "mce", TESTS / "test_tokenizer.py", TESTS / "test_releases.py"]
# These start another Python, which qemu-user cannot, or need transformers.
NOT_EMULATED = "not (spawn or importing or transformers)"


def build(folder, compiler, **environment):
    """Copies the package into the folder. Returns the compiled kernels there."""
    command = ["setup.py", "build", "--build-temp", folder / "objects", "--build-lib", folder]
    run(sys.executable, *command, CC=compiler, LDSHARED=f"{compiler} -shared", **environment)
    return next(folder.glob("cnfmce/*.so"))


def test_clang(tmp_path):
    assert b"clang version" in build(tmp_path, "clang").read_bytes()
    tests = [*ENCODER_TESTS, TESTS / "training"]
    run_tests(sys.executable, *IN_PARALLEL, *tests, PYTHONPATH=str(tmp_path))


@pytest.fixture
def arm_python(tmp_path):
    system, libraries = tmp_path / "debian", tmp_path / "libraries"
    packages = "--include=python3.11,libpython3.11-dev,libstdc++6"
    run("mmdebstrap", "--variant=extract", "--arch=arm64", packages, "bookworm", system)
    headers = f"-I{system}/usr/include/python3.11 -idirafter {system}/usr/include"
    kernels = build(libraries, "aarch64-linux-gnu-gcc", CFLAGS=f"-fwrapv {headers}")
    kernels.rename(kernels.with_name("_kernels.so"))
    wanted = [line for line in PROJECT["dependencies"] if not line.startswith("pyspark")]
    install = [sys.executable, "-m", "pip", "install", "--target", libraries, "--only-binary=:all:"]
    install += ["--platform=manylinux_2_28_aarch64", "--platform=manylinux2014_aarch64"]
    run(*install, "--python-version=3.11", *wanted, "hypothesis", "pytest", "regex")
    python = tmp_path / "python"
    python.write_text(
        f"#!/bin/sh\nPYTHONHOME={system}/usr PYTHONPATH={libraries} "
        f'exec qemu-aarch64 -cpu neoverse-n1 -L {system} {system}/usr/bin/python3.11 "$@"\n'
    )
    python.chmod(0o755)
    return python


def test_aarch64(arm_python, corpus, tmp_path):
    train = ["train", corpus, "--output", "vocab", "--vocab-size", 1000, "--preset", "model"]
    run(arm_python, "-m", "cnfmce", *train, "--no-spark", cwd=tmp_path)
    native = cnfmce.train(corpus, 1000, preset="model", spark=False)
    assert cnfmce.Tokenizer.load(tmp_path / "vocab").fingerprint == native.fingerprint
    run_tests(arm_python, *ENCODER_TESTS, "-k", NOT_EMULATED)
