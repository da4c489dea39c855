"""The script behind `make demo`, on a machine without Java."""

import shutil
import subprocess

from support import ROOT


def run_without_java(folder, programs, wanted="java"):
    (folder / "bin").mkdir()
    for name in ("sh", "sed", "chmod"):
        (folder / "bin" / name).symlink_to(shutil.which(name))
    for name, body in {"cc": "", "pip": "", "uname": "echo Linux", **programs}.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / "bin" / name).chmod(0o755)
    command = [folder / "bin/sh", ROOT / "scripts/prerequisites.sh", folder, wanted]
    return subprocess.run(
        command, env={"PATH": str(folder / "bin")}, cwd=folder, capture_output=True, text=True
    )


def test_java_is_installed_where_that_is_allowed(tmp_path):
    install = """echo 'echo openjdk version \\"17.0.1\\"' >bin/java; chmod +x bin/java"""
    done = run_without_java(tmp_path, {"id": "echo 0", "apt-get": install})
    assert done.returncode == 0, done.stderr
    assert "Installing Java" in done.stderr


def test_otherwise_the_command_is_printed(tmp_path):
    old_java = 'echo openjdk version \\"11.0.2\\"'
    done = run_without_java(tmp_path, {"id": "echo 1000", "apt-get": "", "java": old_java})
    assert done.returncode == 1
    assert "sudo apt-get install -y -q default-jre-headless" in done.stderr


def test_the_quick_tests_do_not_ask_for_java(tmp_path):
    assert run_without_java(tmp_path, {"id": "echo 1000"}, wanted="").returncode == 0
