"""However a run ends, it ends quietly, and the model that was there stays whole."""

import os
import signal
import subprocess
import sys

import pytest

import gradgram as gg
from judges import prose

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals and resource limits are POSIX's")

SPILL = """
from gradgram.runtime import store
store.Store._claim = lambda self, size: False
"""
# The signal comes while the draft of the new model is open and the spill files are there.
SIGNAL = """
import contextlib, os, signal
from gradgram.runtime import files
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
@contextlib.contextmanager
def replacing(path, real=files.replacing):
    with real(path) as file:
        yield file
        os.kill(os.getpid(), {})
files.replacing = replacing
"""
FULL_DISK = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
"""


@pytest.fixture(params=["m.gg", "m.arpa.gz"])
def recount(request, write, shell, tmp_path):
    """Count over an old model. Returns the result, and the new files that it left behind."""
    gg.count(write(prose(1)), output=(output := tmp_path / request.param))
    old, text = output.read_bytes(), write(prose(0, 2000, 100))

    def run(before):
        result = shell("count", text, "-o", output, "--work-dir", tmp_path, before=before)
        assert output.read_bytes() == old
        return result, set(tmp_path.iterdir()) - {output, text}

    return run


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_ctrl_c_leaves_nothing(name, recount):
    result, left = recount(SPILL + SIGNAL.format(f"signal.{name}"))
    assert (result.code, left) == (130, set()) and "Traceback" not in result.err


def test_nohup_is_respected(shell, write, tmp_path):
    before = SIGNAL.format("signal.SIGHUP") + "signal.signal(signal.SIGHUP, signal.SIG_IGN)"
    assert shell("count", write(prose(1)), "-o", tmp_path / "m.gg", before=before).code == 0


def test_a_kill_leaves_no_half_written_model(recount):
    result, left = recount(SPILL + SIGNAL.format("signal.SIGKILL"))
    assert result.code == -signal.SIGKILL
    assert sorted(path.is_dir() or path.suffix == ".part" for path in left) == [True, True]


@pytest.mark.parametrize(
    ("before", "cause"), [("", "cannot be written"), (SPILL, "Cannot spill")], ids=["model", "spill"]
)
def test_a_full_disk_leaves_nothing(before, cause, recount):
    result, left = recount(before + FULL_DISK)
    assert cause in result.error and left == set()


@pytest.mark.parametrize("command", [["sample", "-n", "1000000"], ["score", "--each"], ["score", "--explain"]], ids=str)
def test_a_closed_pipe_ends_quietly(command, write, tmp_path):
    gg.count(text := write(prose(0, 500) * 400), output=tmp_path / "m.gg")
    arguments = [sys.executable, "-m", "gradgram", *command, tmp_path / "m.gg", *[text] * (command[0] == "score")]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert [line for line in process.stderr if not line.startswith("Compiling")] == []
