"""Fixtures that tests share: the command line, the outside judges, and real text where it can be had."""

import importlib
import json
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from gradgram.cli import main, status
from gradgram.runtime import progress

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


def absent(reason):
    """Skip a test whose judge or data is not here. CI installs them all, so there it is a failure."""
    (pytest.fail if os.environ.get("GRADGRAM_SKIP_NOTHING") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def peer():
    """Import an outside judge."""

    def load(name):
        try:
            return importlib.import_module(name)
        except ImportError:
            absent(f'{name} is not installed: pip install ".[peers]"')

    return load


@pytest.fixture(scope="session")
def program():
    """Find a program on the PATH."""
    return lambda name: shutil.which(name) or absent(f"{name} is not on the PATH")


@pytest.fixture(scope="session")
def real():
    """Find a file of real text, which the project does not ship, in one of the folders that GRADGRAM_DATA lists."""

    def find(name):
        folders = filter(None, os.environ.get("GRADGRAM_DATA", "").split(os.pathsep))
        paths = [path for folder in folders if (path := Path(folder, name)).exists()]
        return paths[0] if paths else absent(f"{name} is not in a folder that GRADGRAM_DATA lists")

    return find


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a new file, exactly as given."""

    def make(content, name="text.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return make


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not strict JSON"))

    @property
    def error(self):
        """The one line of a refusal."""
        lines = [line for line in self.err.splitlines() if not line.startswith(("Compiling", "note: "))]
        assert self.code != 0 and len(lines) == 1 and lines[0].startswith("error: "), self
        return lines[0]


@pytest.fixture
def cli(capfd):
    """Run a command in this process."""

    def run(*arguments):
        capfd.readouterr()
        code = main.run(list(map(str, arguments)))
        return Result(code, *capfd.readouterr())

    logging.getLogger("gradgram").addHandler(notes := status.Notes())
    yield run
    logging.getLogger("gradgram").removeHandler(notes)
    progress.displays.clear()
    progress.on_compile.clear()


@pytest.fixture(scope="session")
def shell():
    """Run a command in a process of its own, after some lines of Python that set the scene."""

    def run(*arguments, before="", input=b""):
        command = [sys.executable, "-c", f"{before}\nfrom gradgram.cli.main import main\nmain()", *map(str, arguments)]
        done = subprocess.run(command, input=input, capture_output=True, timeout=600)
        return Result(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run
