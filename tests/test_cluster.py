"""A real Dask scheduler and two workers on loopback give the same results as one machine, even if a worker dies."""

import gzip
import json
import os
import subprocess
import sys
import time

import pytest

import gradgram as gg
from gradgram.options.reading import Reading
from gradgram.options.resources import Resources
from gradgram.runtime import cluster
from gradgram.runtime.cluster import Cluster
from gradgram.runtime.workspace import Workspace
from gradgram.text import inputs, parts, sources
from gradgram.tree import shards
from judges import arrays, prose

TEXT = prose(0, 1500, 200)
RECORDS = [json.dumps({"id": number, "text": line}) + "\n" for number, line in enumerate(TEXT.split("\n"))]


class Dask:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]  # its health routes listen even without a dashboard
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            self.processes.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))

    def add_workers(self):
        for _ in range(3 - sum(process.poll() is None for process in self.processes)):
            self.start("worker", self.address, "--nthreads", "1", "--no-nanny", "--local-directory", str(self.folder))
        self.client.wait_for_workers(2, timeout=120)


@pytest.fixture(scope="module")
def dask(peer, tmp_path_factory):
    distributed, dask = peer("distributed"), Dask(tmp_path_factory.mktemp("dask"))
    try:
        dask.start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        while not (file := dask.folder / "scheduler.json").exists() or not file.read_text().endswith("}"):
            assert dask.processes[0].poll() is None, (dask.folder / "0.log").read_text()
            time.sleep(0.05)
        dask.address = json.loads(file.read_text())["address"]
        with distributed.Client(dask.address, set_as_default=False) as dask.client:
            yield dask
    finally:
        for process in dask.processes:
            process.kill()
            process.wait()


@pytest.fixture
def shared(dask, tmp_path, monkeypatch):
    """The folder that the workers share. Jobs are cut small, so that there are many tasks."""
    dask.add_workers()
    monkeypatch.setattr(shards, "SHARD_WINDOWS", 1000)
    monkeypatch.setattr(sources, "BLOCK", 1000)
    (tmp_path / "shared").mkdir()
    yield tmp_path / "shared"
    assert list((tmp_path / "shared").iterdir()) == []


@pytest.fixture
def killed(dask, monkeypatch):
    """Kill a worker just after the third task is handed out."""
    tasks, submit, worker = [], Cluster._submit, dask.processes[-1]

    def submit_and_kill(*arguments):
        tasks.append(submit(*arguments))
        if len(tasks) == 3:
            worker.kill()
        return tasks[-1]

    monkeypatch.setattr(Cluster, "_submit", submit_and_kill)
    yield
    assert len(tasks) > 3 and worker.wait(10) != 0


def test_a_client_from_python(dask, shared, write):
    options = {"order": 4, "unit": "stream", "prune": "1"}
    model = gg.count(write(TEXT), scheduler=dask.client, work_dir=shared, **options)
    assert arrays(model) == arrays(gg.count(write(TEXT), **options))
    assert dask.client.status == "running"


def test_a_workers_error_is_one_line(dask, shared, write, cli):
    path = write('{"text": "a"}\n' * 3000 + "{\n", "a.jsonl")
    assert "line 3001" in cli("count", path, "--scheduler", dask.address, "--work-dir", shared).error


def test_count_outlives_a_worker(dask, shared, killed, write, cli, tmp_path):
    cluster = "--scheduler", dask.address, "--work-dir", shared
    assert cli("count", write(TEXT), "--order", 4, "-o", tmp_path / "m.gg", *cluster).code == 0
    assert arrays(gg.load(tmp_path / "m.gg")) == arrays(gg.count(write(TEXT), 4))


def test_score_each_outlives_a_worker(dask, shared, killed, write, cli, tmp_path):
    gg.count(write(TEXT), output=tmp_path / "m.gg")
    command = "score", tmp_path / "m.gg", write("".join(RECORDS), "a.jsonl"), "--each"
    scored = cli(*command, "--scheduler", dask.address, "--work-dir", shared).out
    assert scored == cli(*command).out and scored.count("\n") == 1501


@pytest.fixture
def mixed_files(write, peer, tmp_path, monkeypatch):
    """Files of every kind, by relative names. Only the workers can read them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parts, "_PART_BLOCKS", 8)
    table = peer("pyarrow").Table.from_pylist(list(map(json.loads, RECORDS)))
    peer("pyarrow.parquet").write_table(table, "d.parquet", row_group_size=100)
    write("é. " + TEXT.replace("\n", ". Zoë.\r\n")[:-2], "a.txt"), write("".join(RECORDS), "b.jsonl")
    write(gzip.compress(TEXT.encode()), "c.txt.gz"), write("text\n" + TEXT, "e.csv"), write("the end", "f.txt")
    return ["a.txt", "b.jsonl", "c.txt.gz", "d.parquet", "e.csv", "f.txt"]


def forbid_reading_here(monkeypatch):
    monkeypatch.setattr(sources.Reader, "blocks", lambda *_: pytest.fail("The client read a file."))


@pytest.mark.parametrize("unit", ["line", "sentence", "stream"])
def test_workers_read_their_own_files(unit, dask, shared, mixed_files, monkeypatch):
    expected = arrays(gg.count(mixed_files, tokens="char", unit=unit))
    forbid_reading_here(monkeypatch)
    assert arrays(gg.count(mixed_files, tokens="char", unit=unit, scheduler=dask.client, work_dir=shared)) == expected


@pytest.mark.parametrize("job", ["keep", "max_perplexity", "scores"])
def test_and_write_their_own_parts(job, dask, shared, mixed_files, tmp_path, monkeypatch):
    model, paths = gg.count(mixed_files[1]), list(map(type(tmp_path), mixed_files))

    def run(folder, **resources):
        if job == "scores":
            result = model.write_scores(paths, folder, **resources)
        else:
            result = gg.filter(model, paths, folder, **{job: {"keep": 0.4, "max_perplexity": 20}[job]}, **resources)
        return result, {path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()}

    expected = run("here/")
    forbid_reading_here(monkeypatch)
    assert run("there/", scheduler=dask.client, work_dir=shared) == expected and len(expected[1]) > 2 * len(paths)


def test_what_workers_cannot_read_goes_through_the_shared_folder(dask, shared, write, shell, tmp_path):
    """One is a pipe; the other looks different from here, as a file on the client's own disk would."""
    expected, cluster_options = arrays(gg.count(write(TEXT))), ("--scheduler", dask.address, "--work-dir", shared)
    assert shell("count", "-", "-o", tmp_path / "m.gg", *cluster_options, input=TEXT.encode()).code == 0
    assert arrays(gg.load(tmp_path / "m.gg")) == expected
    with write(TEXT).open() as file:
        assert arrays(gg.count(f"/dev/fd/{file.fileno()}", scheduler=dask.client, work_dir=shared)) == expected


def test_one_large_compressed_file_is_shared_out(dask, shared, write, monkeypatch):
    path, expected = write(gzip.compress(TEXT.encode()), "a.txt.gz"), arrays(gg.count(write(TEXT)))
    forbid_reading_here(monkeypatch)
    with Workspace(Resources(scheduler=dask.client, work_dir=shared)) as work:
        names = inputs.Chosen([str(path)])
        assert len(parts.Parts(names, sources.Reader(Reading()), work, 10).extents) > work.threads
    assert arrays(gg.count(path, scheduler=dask.client, work_dir=shared)) == expected


def test_a_task_that_kills_its_workers_is_one_line(dask, shared):
    allowed = dask.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.allowed_failures)
    dask.client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    work = Workspace(Resources(scheduler=dask.client, work_dir=shared))
    with work, pytest.raises(gg.GradgramError, match="A task killed"):
        list(work.map(os._exit, [1]))
    dask.client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", allowed))


@pytest.mark.parametrize("victims", ["workers", "scheduler"])
def test_a_dead_cluster_is_one_line(victims, dask, shared, monkeypatch):
    """The scheduler dies last of all, since the other tests share it."""
    monkeypatch.setattr(cluster, "SILENT_SECONDS", 2)
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 5)
    with Workspace(Resources(scheduler=dask.address, work_dir=shared)) as work:
        for process in dask.processes[1:] if victims == "workers" else dask.processes:
            process.kill()
            process.wait()
        with pytest.raises(gg.GradgramError, match="Dask"):
            list(work.map(abs, [1, 2]))
