"""List the kernels that each command calls, and write the list that lets gradgram compile them ahead.

    python benchmarks/kernels.py [--check]

Run it after adding a kernel or changing the types of its arguments. With --check it fails if the list is out of date.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

LIST = Path(__file__).parent.parent / "src/gradgram/runtime/kernels.json"

# A command's first job is its usual one, whose kernels get help on a first run. `compile` serves the others too.
USUAL = [
    "lesson",
    "count text.txt -o m.gg",
    "train text.txt",
    "table text.txt",
    "score m.gg text.txt",
    "predict m.gg",
    "sample m.gg",
    "mix m.gg m.gg -o mixed.gg",
    "prune m.gg --ngrams 5000 -o pruned.gg",
    "filter m.gg text.txt --keep 0.5 -o kept.txt",
    "convert m.gg m.arpa",
]
OTHERS = [
    "count text.txt --order 4 --smoothing learned --valid text.txt",
    "count text.txt --unit stream --smoothing add-k",
    "train text.txt --optimizer gd --steps 3",
    "score m.arpa text.txt --each",
    "score m.gg text.txt --explain",
    "predict m.gg --top 0",
    "sample m.gg --top-k 3 --unlike text.txt",
    "sample m.gg --top-p 0.5",
    "convert m.gg small.gg --bits 8",
    "score small.gg text.txt",
    "predict small.gg",
    "sample small.gg",
    "python",
]


def python():
    import gradgram as gg
    from gradgram import kenlm

    model = gg.load("m.gg")
    model.score("a"), model.logprobs([[0]]), kenlm.Model("m.gg").score("a")
    gg.count("text.txt", smoothing="add-k").sample(prompt="w1")


def described(kind):
    from numba import types

    if isinstance(kind, types.BaseNamedTuple):
        return {f"{kind.instance_class.__module__}:{kind.instance_class.__name__}": list(map(described, kind))}
    if isinstance(kind, types.BaseTuple):
        return list(map(described, kind))
    if isinstance(kind, types.Bytes):
        return "bytes"
    if isinstance(kind, types.Array):
        assert kind.layout == "C", "give kernels contiguous arrays: another layout is compiled apart, and is slower"
        fields = getattr(kind.dtype, "members", [])
        dtype = ",".join(f"{name}:{field}" for name, field in fields) or kind.dtype
        return f"{dtype} {kind.ndim}" + " frozen" * (not kind.mutable)
    return str(kind)


def record(job):
    """Run a job in this process, and write the calls that Python makes to kernels."""
    from numba.core.dispatcher import Dispatcher

    from gradgram.cli import main

    calls, compile_kernel, depth = [], Dispatcher.compile, [0]

    def recording(self, kinds):
        if not depth[0]:
            calls.append((self.py_func, kinds))
        depth[0] += 1
        try:
            return compile_kernel(self, kinds)
        finally:
            depth[0] -= 1

    Dispatcher.compile = recording
    assert not (python() if job == "python" else main.run(job.split()))
    names = (
        f"{kernel.__module__}:{kernel.__name__} {json.dumps(list(map(described, kinds)))}" for kernel, kinds in calls
    )
    Path("calls.json").write_text(json.dumps(list(dict.fromkeys(names))))


def text():
    """Words of ten classes, each of which favours a few of the others, so that learned smoothing keeps every part."""
    rng, lines = random.Random(0), []
    for _ in range(4000):
        kinds = [rng.randrange(10)]
        while len(kinds) < 10:
            kinds.append((3 * kinds[-1] + rng.randint(1, 2)) % 10)
        lines.append(" ".join(f"w{int(rng.paretovariate(0.6)) % 150 * 10 + kind}" for kind in kinds) + "\n")
    return "".join(lines)


def listed():
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text.txt").write_text(text())
        for job in USUAL + OTHERS:
            command = [sys.executable, Path(__file__).resolve(), "--record", job]
            one_thread = os.environ | {"SLURM_CPUS_PER_TASK": "1"}  # so that the order is always the same
            subprocess.run(command, cwd=folder, env=one_thread, check=True, stdout=subprocess.DEVNULL)
            calls = json.loads(Path(folder, "calls.json").read_text())
            print(f"{len(calls):3} {job}", flush=True)
            known = unordered(found) if job in OTHERS else ()
            found.setdefault("others" if job in OTHERS else job.split()[0], []).extend(
                c for c in calls if c not in known
            )
    return found


def unordered(found):
    return {call for some in found.values() for call in some}


if __name__ == "__main__":
    if sys.argv[1:2] == ["--record"]:
        record(sys.argv[2])
    elif sys.argv[1:] == ["--check"]:
        if differing := unordered(listed()) ^ unordered(json.loads(LIST.read_text())):
            sys.exit(f"kernels.json is out of date, as for {min(differing)}. Run benchmarks/kernels.py.")
    else:
        LIST.write_text(json.dumps(listed(), indent=1) + "\n")
