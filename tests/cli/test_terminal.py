import os
import pty
import subprocess
import sys
from contextlib import suppress


def test_a_terminal_gets_a_progress_bar_and_its_cursor_back(corpus, tmp_path):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "cnfmce", "train", corpus, "--output", tmp_path / "vocab"]
    command += ["--vocab-size", "400", "--no-spark"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "PYTHONUTF8": "1"}
    with subprocess.Popen(command, stderr=terminal, env=environment) as job:
        os.close(terminal)
        data = b""
        with suppress(OSError):  # which is how Linux ends a terminal's output
            while more := os.read(screen, 1 << 16):
                data += more
    os.close(screen)
    shown = data.decode()
    assert job.returncode == 0
    assert any("counting" in line and "━" in line for line in shown.splitlines())
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")
