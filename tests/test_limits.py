"""A job past a stated limit is refused before it takes much memory."""

import gzip
import sys
from types import SimpleNamespace

import pytest

import gradgram as gg
from gradgram.runtime import machine
from gradgram.runtime.workspace import Workspace
from gradgram.text import sources, spans, vocabulary

# The cap leaves 600 MB beyond what the libraries take.
CAPPED = """
import resource, psutil, gradgram.formats.arpa_reader, gradgram.estimate.counted
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + (600 << 20),) * 2)
"""
MEGABYTE = 1 << 20


def bomb(opening, repeated):
    """A small file that unpacks to its opening and then a gigabyte."""
    return gzip.compress(opening) + gzip.compress(repeated * (MEGABYTE // len(repeated))) * 1024


UNIGRAMS = b"\\data\\\nngram 1=3\n\\1-grams:\n"
BIGRAMS = b"\\data\\\nngram 1=3\nngram 2=1\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 a\n\\2-grams:\n"
FILES = {
    "declared.arpa": (b"\\data\\\nngram 1=999999999999\n\\1-grams:\n-1 a\n\\end\\\n", "limit"),
    "unigrams.arpa.gz": (bomb(UNIGRAMS, b"-1 a\n"), "declared"),
    "bigrams.arpa.gz": (bomb(BIGRAMS, b"-1 a a\n"), "declared"),
    "token.arpa.gz": (bomb(UNIGRAMS + b"-1 ", b"a"), "line of over"),
    "prose.arpa.gz": (bomb(b"", b"a"), "not a model"),
    "header.gg": (b"\xff\xff\xff\xff\xff\0\0\0{}", "damaged"),
    "line.txt.gz": (bomb(b"", b"a "), "line of over"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")
@pytest.mark.parametrize("name", FILES)
def test_a_file_that_asks_for_too_much(name, write, shell):
    content, cause = FILES[name]
    command = ["count", "--memory", "500M"] if ".txt" in name else ["info"]
    assert cause in shell(*command, write(content, name), before=CAPPED).error


PEAK = """
import atexit, sys
def peak():
    print([line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")][0], file=sys.stderr)
atexit.register(peak)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.parametrize("kind", ["txt", "jsonl"])
def test_the_cap_holds_on_a_long_line(kind, write, shell, tmp_path):
    """The line of 20 MB is refused. The longest that is taken keeps under the cap."""
    gg.count(write("ab cd é"), output=(model := tmp_path / "m.gg"))
    b"".join(gg.load(model).score_records(write("ab")))  # the compiler's own memory is not under test
    for megabytes, code in ((20, 1), (2.9, 0)):
        line = "ab cd é ef " * int(megabytes * MEGABYTE / 12)
        path = write(3 * (f"{line}\n" if kind == "txt" else f'{{"text": "{line}"}}\n'), f"a.{kind}")
        result = shell("score", model, path, "--each", "--memory", "300M", before=PEAK)
        assert result.code == code == ("raise --memory" in result.err) and int(result.err.split()[-1]) < 300 * 1024


@pytest.mark.parametrize(
    ("files", "environment", "expected"),
    [
        ({"memory.max": 1 << 29, "cpu.max": "150000 100000"}, {}, (2, 1 << 29)),  # Docker
        ({"a.slice/memory.max": 1 << 29, "a.slice/b.scope/memory.max": "max"}, {}, (64, 1 << 29)),  # systemd
        ({"a.slice/b.scope/cpu.max": "300000 100000", "cpu.max": "max 100000"}, {}, (3, 1 << 34)),
        ({"memory/slurm/job_7/memory.limit_in_bytes": 1 << 30}, {}, (64, 1 << 30)),  # version 1
        ({"cpu/cpu.cfs_quota_us": 250000, "cpu/cpu.cfs_period_us": 100000}, {}, (3, 1 << 34)),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, {}, (64, 1 << 34)),
        ({}, {"SLURM_MEM_PER_NODE": "600", "SLURM_CPUS_PER_TASK": "4"}, (4, 600 << 20)),
        ({}, {"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "8"}, (8, 800 << 20)),
        ({}, {}, (64, 1 << 34)),
    ],
)
def test_the_defaults_respect_a_containers_or_a_jobs_limits(files, environment, expected, tmp_path, monkeypatch):
    files = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, value in (files | {"proc/self/cgroup": "4:memory:/slurm/job_7/step_0\n0::/a.slice/b.scope"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(machine.os, "environ", environment)
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: SimpleNamespace(available=1 << 34))
    assert (machine.cores(), machine.free_memory()) == expected
    with Workspace() as work:
        assert work.threads <= expected[0] and work.memory <= expected[1]


def test_order(write, cli):
    assert "1 to 32" in cli("count", write("a"), "--order", 33).error
    counts = "".join(f"ngram {order}=1\n" for order in range(1, 34))
    assert "up to order 32" in cli("info", write("\\data\\\n" + counts, "m.arpa")).error


def test_token_length(write, cli):
    long = "x" * (MEGABYTE + 1)
    assert "over 1 MB" in cli("count", write(f"a a {long}")).error
    assert gg.count(write(f"a a {long}"), min_count=2).score(long).unknown == 1
    assert (
        "over 1 MB"
        in cli("info", write(f"\\data\\\nngram 1=3\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 {long}\n\\end\\\n", "m.arpa")).error
    )


def test_vocabulary(write, cli, monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_VOCABULARY", 5)
    assert "--max-vocab" in cli("count", write("a b c d")).error
    assert cli("count", write("a b c d"), "--max-vocab", 3).code == 0


def test_bytes_of_distinct_tokens(write, cli, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 20)
    monkeypatch.setattr(spans, "MAX_BYTES", 100)
    assert "over 2 GB" in cli("count", write("".join(f"word{number}\n" for number in range(30)))).error


def test_line_length(write, cli, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 10)
    monkeypatch.setattr(sources, "MAX_LINE", 100)
    assert "Break it into lines" in cli("count", write("a " * 100)).error
    assert len(gg.read(write("a " * 100), unit="stream")) == 100
