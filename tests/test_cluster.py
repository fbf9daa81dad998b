"""A real Dask scheduler and two workers on loopback give the same results as one machine, even if a worker dies."""

import json
import subprocess
import sys
import time

import pytest

import gradgram as gg
from gradgram.runtime.cluster import Cluster
from gradgram.text import sources
from gradgram.tree import shards
from judges import arrays, prose

TEXT = prose(0, 1500, 200)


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
    """Kill a worker just after the twelfth task is handed out."""
    tasks, submit, worker = [], Cluster.submit, dask.processes[-1]

    def submit_and_kill(*arguments):
        tasks.append(submit(*arguments))
        if len(tasks) == 12:
            worker.kill()
        return tasks[-1]

    monkeypatch.setattr(Cluster, "submit", submit_and_kill)
    yield
    assert len(tasks) > 12 and worker.wait(10) != 0


def test_a_client_from_python(dask, shared, write):
    options = {"order": 4, "unit": "stream", "prune": "1"}
    model = gg.count(write(TEXT), scheduler=dask.client, work_dir=shared, **options)
    assert arrays(model) == arrays(gg.count(write(TEXT), **options))
    assert dask.client.status == "running"


def test_a_workers_error_is_one_line(dask, shared, write, cli):
    path = write('{"text": "a"}\n' * 300 + "{\n", "a.jsonl")
    assert "line 301" in cli("count", path, "--scheduler", dask.address, "--work-dir", shared).error


def test_count_outlives_a_worker(dask, shared, killed, write, cli, tmp_path):
    cluster = "--scheduler", dask.address, "--work-dir", shared
    assert cli("count", write(TEXT), "--order", 4, "-o", tmp_path / "m.gg", *cluster).code == 0
    assert arrays(gg.load(tmp_path / "m.gg")) == arrays(gg.count(write(TEXT), 4))


def test_score_each_outlives_a_worker(dask, shared, killed, write, cli, tmp_path):
    gg.count(write(TEXT), output=tmp_path / "m.gg")
    records = "".join(json.dumps({"id": number, "text": line}) + "\n" for number, line in enumerate(TEXT.split("\n")))
    command = "score", tmp_path / "m.gg", write(records, "a.jsonl"), "--each"
    scored = cli(*command, "--scheduler", dask.address, "--work-dir", shared).out
    assert scored == cli(*command).out and scored.count("\n") == 1501
