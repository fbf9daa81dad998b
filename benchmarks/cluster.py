"""Measure the client's share of a job's CPU time, on a Dask cluster that this script starts on the loopback address.

    python benchmarks/cluster.py CORPORA [--times 10]

The client is the whole `gradgram` command, start-up included. Whatever it does, more workers cannot speed up.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import jobs
import psutil

import gradgram as gg

PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster(folder):
    """The address of a scheduler with two workers, and the three processes."""
    processes, file = [], folder / "scheduler.json"

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", file, *PRIVATE]
        processes.append(psutil.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder)
        while not file.exists() or not file.read_text().endswith("}"):
            assert processes[0].poll() is None, "The scheduler did not start."
            time.sleep(0.1)
        yield json.loads(file.read_text())["address"], processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def cpu_seconds(command, processes):
    """Of the client, the scheduler and the workers."""

    def used():
        own, (scheduler, *workers) = psutil.Process().cpu_times(), (process.cpu_times() for process in processes)
        client = own.children_user + own.children_system
        return client, scheduler.user + scheduler.system, sum(worker.user + worker.system for worker in workers)

    before = used()
    subprocess.run([sys.executable, "-m", "gradgram", *command], check=True, stdout=subprocess.DEVNULL)
    return [after - earlier for after, earlier in zip(used(), before, strict=True)]


def commands(text, records, model, out):
    count = ["count", text, "--tokens", "space", "--order", "5", "-o", out / "m.gg"]
    return {
        "`count`, order 5": count,
        "`count`, order 5, `--prune 0,0,1`": [*count, "--prune", "0,0,1"],
        "`filter --keep`, to a folder": ["filter", model, records, "--keep", "0.33", "-o", f"{out}/kept/"],
        "`filter --keep`, to one file": ["filter", model, records, "--keep", "0.33", "-o", out / "kept.jsonl"],
        "`filter --max-perplexity`, to a folder": ["filter", model, records, "--max-perplexity=500", f"-o{out}/under/"],
        "`score --each`, to a folder": ["score", model, records, "--each", "-o", f"{out}/scored/"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--times", type=int, default=10, help="the size of the input, in lengths of the large corpus")
    parser.add_argument("--only", default="", help="run the jobs whose names hold this")
    parser.add_argument("--scratch", type=Path, help="keep the input here, for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as name, cluster(folder := Path(name)) as started:
        (address, processes), kept = started, arguments.scratch or folder
        text, records, model = kept / "text.txt", kept / "records.jsonl", kept / "model.gg"
        small, small_records = arguments.corpora / "large.heldout.txt", folder / "small.jsonl"
        jobs.regroup(small, 20, "jsonl", small_records)
        if not model.exists():
            jobs.generate(arguments.corpora / "large.txt", arguments.times, text)
            jobs.regroup(text, 20, "jsonl", records)
            gg.count(arguments.corpora / "large.txt", 5, tokens="space", prune="0,0,1", output=model)
        remote = ["--scheduler", address, "--work-dir", folder]
        print("| Job | Client | Scheduler | Workers | Client's share |\n|---|---:|---:|---:|---:|")
        for job in filter(lambda job: arguments.only in job, commands(text, records, model, folder)):
            for files in ((small, small_records), (text, records)):  # the first loads the workers' kernels
                with tempfile.TemporaryDirectory(dir=folder) as out:
                    seconds = cpu_seconds(commands(*files, model, Path(out))[job] + remote, processes)
            cells = [job, *(f"{each:.1f} s" for each in seconds), f"{seconds[0] / sum(seconds):.1%}"]
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
