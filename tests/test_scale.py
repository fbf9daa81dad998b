"""How the work is divided, and where it is held, never changes the model."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import gradgram as gg
from gradgram.counts.counts import Counts
from gradgram.estimate.counted import smoothed
from gradgram.runtime import store, workspace
from gradgram.table.table import Draft
from gradgram.text import sources
from gradgram.tree import shards, tree
from judges import arrays, prose

TEXT = prose(0, 500, 60)
JOBS = [
    {"order": 1},
    {"order": 2},
    {"order": 5},
    {"order": 4, "prune": "1,1,2"},
    {"order": 4, "unit": "stream", "prune": "0,1"},
    {"order": 7, "tokens": "char"},
    {"order": 3, "smoothing": "add-k", "prune": "2"},
]


@pytest.fixture
def spills(monkeypatch):
    """Leave no room in memory, and list the files that are spilled."""
    paths, write = [], store.Store.write
    monkeypatch.setattr(store.Store, "_claim", lambda self, size: False)
    monkeypatch.setattr(store.Store, "write", lambda self, data: paths.append(write(self, data)) or paths[-1])
    return paths


@pytest.mark.parametrize("options", JOBS, ids=str)
def test_shards_threads_and_files_change_nothing(options, write, monkeypatch, tmp_path):
    whole = gg.count(write(TEXT), output=tmp_path / "whole.gg", **options)
    whole.save(tmp_path / "whole.arpa")
    listed = gg.load(tmp_path / "whole.arpa")
    lines = TEXT.splitlines(keepends=True)
    files = [write("".join(lines[at : at + 70]), f"{at}.txt") for at in range(0, len(lines), 70)]
    for windows, threads in [(40, 1), (300, 3)]:
        monkeypatch.setattr(shards, "SHARD_WINDOWS", windows)
        assert arrays(gg.count(files, threads=threads, **options)) == arrays(whole)
        assert arrays(gg.load(tmp_path / "whole.arpa", threads=threads)) == arrays(listed)
    gg.count(files, output=tmp_path / "cut.gg", **options)
    assert (tmp_path / "cut.gg").read_bytes() == (tmp_path / "whole.gg").read_bytes()


@pytest.mark.parametrize("options", JOBS, ids=str)
def test_spilling_changes_nothing_and_leaves_nothing(options, write, request, monkeypatch, tmp_path):
    whole = gg.count(path := write(TEXT), **options)
    spills = request.getfixturevalue("spills")
    monkeypatch.setattr(shards, "SHARD_WINDOWS", 1000)
    monkeypatch.setattr(sources, "BLOCK", 2000)
    assert arrays(gg.count(path, memory="300M", threads=1, work_dir=tmp_path, **options)) == arrays(whole)
    assert spills and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("options", JOBS, ids=str)
def test_a_shard_that_is_counted_again_is_as_one_that_was_kept(options, write, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_WINDOWS", 300)
    kept = gg.count(path := write(TEXT), **options)
    monkeypatch.setattr(tree, "_ROOM_TO_KEEP", np.inf)
    assert arrays(gg.count(path, **options)) == arrays(kept)


@pytest.mark.parametrize(("room", "mapped"), [(400, True), (40_000, False)])
def test_only_a_table_too_large_for_memory_is_mapped(room, mapped):
    table, pieces = gg.count(gg.Corpus.from_texts(["a"])).table, (np.arange(at, at + 60) for at in range(0, 600, 60))
    with workspace.Workspace() as work:
        work.store.room = room
        cells = Draft(table, pieces, 10).finished(work).cells
    assert cells.tolist() == list(range(600)) and isinstance(cells.base, np.memmap) == mapped


def test_one_very_frequent_context_fills_no_shard(monkeypatch):
    corpus = gg.Corpus.from_texts(["".join(f"w{n % 900} of the x{n % 700}\n" for n in range(5000))])
    whole = gg.count(corpus, 4)
    monkeypatch.setattr(shards, "SHARD_WINDOWS", 400)
    with workspace.Workspace() as work:
        counts = Counts(corpus, 4, work)
        sizes = [len(counts.shards.shard(*part).windows()) for part in counts.root.ranges()]
        assert max(sizes) < 3 * 400 and max(heavy.depth for heavy in counts.root.subtree()) >= 2
    assert arrays(gg.count(corpus, 4)) == arrays(whole)


@pytest.mark.parametrize(("smoothing", "taken", "added"), [("kneser-ney", 1.5, 0), ("add-k", 0, 0.01)])
def test_counts_past_two_to_the_32(smoothing, taken, added, monkeypatch):
    """Each of a heavy context's shards reports 2^32 times what it holds, so its row adds up past 32 bits."""

    def survey(*job, real=tree._survey):
        share, *rest = real(*job)
        return share._replace(counts=share.counts << 32, adjusted=share.adjusted << 32), *rest

    monkeypatch.setattr(tree, "_survey", survey)
    with workspace.Workspace() as work:
        counted = Counts(gg.Corpus.from_texts(["a a a b"], unit="stream"), 1, work)
        assert counted.rows[counted.root].count.tolist() == [0, 3 << 32, 1 << 32]
        model = smoothed(counted, smoothing)
    unknown = (2 * taken / 3 + added) / (4 << 32)  # a third of what a and b give up, or k
    assert model.distribution().tolist() == pytest.approx([unknown, 3 / 4, 1 / 4], rel=1e-5)


def test_rows_longer_than_sixteen_bits_can_count(tmp_path):
    words = [f"w{number}" for number in range(70_000)]
    model = gg.count(gg.Corpus.from_texts(f"the {word}" for word in words), 3, smoothing="add-k", k=0)
    model.save(tmp_path / "m.arpa")
    for same in (model, gg.load(tmp_path / "m.arpa")):
        assert same.score(f"the {word}" for word in words).surprise == pytest.approx(70_000 * np.log(70_000))
        assert len(set(same.sample(100, seed=0))) > 95


def test_threads_share_a_model():
    model, lines = gg.count(gg.Corpus.from_texts([TEXT])), prose(1, 200).splitlines()

    def use(seed):
        return (
            model.score(lines[seed]),
            model.predict(lines[seed]),
            model.sample(9, seed=seed, temperature=1 + seed % 2),
        )

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(use, range(200))) == list(map(use, range(200)))


def test_a_model_goes_to_another_process(write, monkeypatch, tmp_path):
    monkeypatch.setattr("gradgram.formats.gg.SMALL", 0)  # so that it is mapped
    model = gg.count(write(TEXT), output=tmp_path / "m.gg")
    assert pickle.loads(pickle.dumps(model)).sample(3, seed=0) == model.sample(3, seed=0)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(model.score, "a b c").result() == model.score("a b c")
