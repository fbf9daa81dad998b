"""Race gradgram against its peers, in turns, and print the ratios and the peak memory.

    python benchmarks/race.py CORPORA [--only PATTERN] [--rounds 3]

docs/benchmarks.md says which files CORPORA holds. A race whose file or peer is missing is skipped, and says so.
"""

import argparse
import importlib.util
import pkgutil
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import races

TOPICS = [importlib.import_module(f"races.{found.name}") for found in pkgutil.iter_modules(races.__path__)]
RACES = [race for topic in TOPICS for race in topic.RACES]
RECIPES = {name: recipe for topic in TOPICS for name, recipe in topic.RECIPES.items()}
PROGRAMS = {
    "gradgram": [sys.executable, "-m", "gradgram"],
    "job": [sys.executable, str(Path(__file__).with_name("jobs.py"))],
}


class MissingError(Exception):
    pass


class Track:
    """Runs commands. In one, `@name` is a corpus or a file that a recipe makes, and `%name` is a scratch file."""

    def __init__(self, corpora, scratch):
        self.corpora, self.scratch = corpora, scratch

    def file(self, name):
        if (self.corpora / name).exists():
            return self.corpora / name
        if name not in RECIPES:
            raise MissingError(name)
        if not (self.scratch / name).exists():
            self.run(RECIPES[name].replace("OUT", "%" + name))
        return self.scratch / name

    def word(self, word):
        return {"@": self.file, "%": self.scratch.joinpath}[word[0]](word[1:]) if word[0] in "@%" else word

    def run(self, commands):
        """The seconds and the peak private bytes of some commands, joined by `&&`. A `job` times itself."""
        seconds = peak = 0
        for command in commands.split(" && "):
            words = [str(self.word(word)) for word in shlex.split(command)]
            words, source = (words[:-2], words[-1]) if "<" in words else (words, None)
            if words[0] not in PROGRAMS and not shutil.which(words[0]):
                raise MissingError(words[0])
            taken, most, last_line = self._watch(PROGRAMS.get(words[0], words[:1]) + words[1:], source)
            seconds, peak = seconds + (float(last_line) if words[0] == "job" else taken), max(peak, most)
        return seconds, peak

    def _watch(self, words, source):
        out, err, peak, done = self.scratch / "stdout", self.scratch / "stderr", [0], threading.Event()

        def poll(pid):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                while not done.wait(0.02):
                    memory = process.memory_info()
                    peak.append(memory.rss - getattr(memory, "shared", 0))  # mapped files aside

        with out.open("wb") as stdout, err.open("wb") as stderr, Path(source or out).open("rb") as stdin:
            started = time.perf_counter()
            process = subprocess.Popen(words, stdin=stdin, stdout=stdout, stderr=stderr)
            threading.Thread(target=poll, args=(process.pid,)).start()
            code = process.wait()
            taken = time.perf_counter() - started
            done.set()
        if code:
            sys.exit(f"{shlex.join(words)} failed:\n{err.read_text()[-2000:]}")
        return taken, max(peak), out.read_bytes().strip().rpartition(b"\n")[2]


def show_time(seconds):
    seconds = float(f"{seconds:.3g}") if seconds < 1000 else seconds
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= pair[0]), (1e-9, "ns"))
    return f"{seconds / scale:.3g} {unit}" if seconds < 1000 else f"{seconds:.0f} s"


def race(track, entry, rounds):
    """One row of the table. The ratio is the best peer's median time over ours."""
    for module in entry.needs:
        if not importlib.util.find_spec(module):
            raise MissingError(module)
    for word in " ".join([entry.ours, *entry.peers.values()]).split():
        track.word(word)  # makes the files, or finds that one is missing, before anything is timed
    if not entry.once:
        track.run(entry.ours)  # compiles, and reads the files into the page cache
    commands = [entry.ours, *entry.peers.values()]
    turns = [[track.run(command) for command in commands] for _ in range(1 if entry.once else rounds)]
    results = [(statistics.median(t for t, _ in runs), max(m for _, m in runs)) for runs in zip(*turns, strict=True)]
    cells = [f"{show_time(seconds)}, {peak / 2**20:,.0f} MB" for seconds, peak in results]
    if not entry.peers:
        return [cells[0], "", ""]
    ratio = min(seconds for seconds, _ in results[1:]) / results[0][0]
    peers = "; ".join(f"{name}: {cell}" for name, cell in zip(entry.peers, cells[1:], strict=True))
    return [cells[0], peers, f"{float(f'{ratio:.3g}'):,.{2 if ratio < 1 else 1 if ratio < 100 else 0}f}x"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--only", default="", help="run the races whose names match this regular expression")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help="keep the files that races need here, for the next run")
    arguments = parser.parse_args()
    print("| Job | gradgram | Peer | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        track = Track(arguments.corpora, arguments.scratch or Path(scratch))
        for entry in RACES:
            if re.search(arguments.only, entry.name):
                try:
                    cells = race(track, entry, arguments.rounds)
                except MissingError as missing:
                    cells = [f"skipped: no {missing}", "", ""]
                print("| " + " | ".join([entry.name, *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
