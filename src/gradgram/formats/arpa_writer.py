"""Write a table as a strict ARPA file, whose numbers restore every float32 exactly."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np

from gradgram.errors import DamagedModelError
from gradgram.formats.arpa import SETTINGS, ZERO, escape
from gradgram.runtime.files import PathLike, writing
from gradgram.runtime.kernels import Array, copy_bytes, inline, kernel, prefetch, store8
from gradgram.runtime.progress import track
from gradgram.runtime.workspace import Workspace
from gradgram.table import walk
from gradgram.table.lookup import backoffs, score_ngrams
from gradgram.table.table import Table
from gradgram.text import spans
from gradgram.text.spans import CHARACTERS, Spans
from gradgram.text.vocabulary import START, STOP, UNKNOWN

_POWERS = 10.0 ** np.arange(19)
_NUMBER_BYTES = 32


@inline
def _eight_digits(number: int) -> int:
    """The digits of a number below 10^8, one to a byte and the first lowest: split in halves three times over."""
    fours = number // 10000 | number % 10000 << 32
    high = fours * 10486 >> 20 & 0x0000007F0000007F  # each half divided by 100
    twos = high | fours - high * 100 << 16
    high = twos * 103 >> 10 & 0x000F000F000F000F  # each quarter divided by 10
    return high | twos - high * 10 << 8


@inline
def _number(log: float, out: Array, at: int) -> int:
    """Write a number in decimals: eight of them if that restores it, and else sixteen, less the zeros at the end."""
    if log != log or log > 1e7:
        raise DamagedModelError
    log = ZERO if log < -1e7 else log
    out[at] = ord("-")
    at += log < 0
    size, decimals = abs(np.float64(log)), 7
    while decimals < 16 and np.float32(np.rint(size * _POWERS[decimals]) / _POWERS[decimals]) != np.float32(size):
        decimals += 1
    whole = int(size)
    fraction = int(np.rint((size - whole) * _POWERS[decimals])) * int(_POWERS[16 - decimals])
    digits = 1
    while whole >= _POWERS[digits]:
        digits += 1
    store8(out, at, (_eight_digits(whole) if whole > 9 else whole << 56) + 0x3030303030303030 >> 64 - 8 * digits)
    at += digits
    if not fraction:
        return at
    out[at] = ord(".")
    store8(out, at + 1, _eight_digits(fraction // 10**8) + 0x3030303030303030)
    store8(out, at + 9, _eight_digits(fraction % 10**8) + 0x3030303030303030)
    return at + 1 + decimals


@kernel
def _lines(ids: Array, logs: Array, weights: Array, text: Array, starts: Array, ends: Array, out: Array) -> int:
    at = 0
    for row in range(len(ids)):
        prefetch(text, starts[ids[min(row + 8, len(ids) - 1), -1]])
        at = _number(logs[row], out, at)
        for column in range(ids.shape[1]):
            out[at] = ord(" ") if column else ord("\t")
            token = np.uint64(ids[row, column])
            at = copy_bytes(text, starts[token], ends[token] - starts[token], out, at + 1)
        if len(weights):
            out[at] = ord("\t")
            at = _number(weights[row], out, at + 1)
        out[at] = ord("\n")
        at += 1
    return at


def _format(table: Table, spelled: Spans, widths: Array, batch: walk.Slots | tuple[Array, Array]) -> Array:
    ids, logs = batch.ngrams(table) if isinstance(batch, walk.Slots) else batch
    weights = backoffs(table, ids) if ids.shape[1] < max(table.order, 2) else np.empty(0, np.float32)
    out = np.empty(int(widths.take(ids).sum()) + 2 * _NUMBER_BYTES * (len(ids) + 1), np.uint8)
    return out[: _lines(ids, logs, weights, *spelled, out)]


def _unlisted(table: Table) -> list[tuple[Array, Array]]:
    """For each order, the prefixes and suffixes that the table leaves to back-off, with their probabilities."""
    found = [(np.empty((0, order + 1), np.int32), np.empty(0, np.float32)) for order in range(table.order)]
    if table.closed:
        return found

    def wanted(order: int) -> Iterator[Array]:
        yield from (ids for ids, _ in walk.contexts(table, order))
        yield from (ids[:, 1:] for ids, _ in walk.ngrams(table, order + 1))
        yield from (found[order][0][:, 1:], found[order][0][:, :-1])

    for order in range(table.order - 1, 1, -1):
        missing = np.unique(np.concatenate([ids[score_ngrams(table, ids)[1] < order] for ids in wanted(order)]), axis=0)
        found[order - 1] = missing, score_ngrams(table, missing)[0].astype(np.float32)
    return found


def _settings(table: Table) -> bytes:
    options = table.tokenizer.options
    usual = (options.tokens, options.unit, options.lowercase, options.closed_vocab) == ("space", "line", False, False)
    if usual and options.field == "text" and not table.zeros and table.order > 1:
        return b""
    return SETTINGS + json.dumps({"order": table.order, "text": table.tokenizer.settings()}).encode() + b"\n"


def write(table: Table, path: PathLike, work: Workspace) -> None:
    vocabulary = table.vocabulary
    tokens = list(map(escape, vocabulary)) if table.tokenizer.mode == CHARACTERS else vocabulary.tokens
    spelled = spans.of_tokens([*tokens, START])
    added = _unlisted(table)
    added[0] = np.array([[vocabulary.start]], np.int32), np.array([ZERO], np.float32)
    absent = [marker for marker in (STOP, UNKNOWN) if marker not in vocabulary]
    counts = [listed + len(ids) for listed, (ids, _) in zip(table.ngrams, added, strict=True)]
    counts[0] += len(absent)
    counts += [0] * (table.order == 1)  # KenLM takes no fewer than two orders

    def batches(order: int) -> Iterator[walk.Slots | tuple[Array, Array]]:
        if order <= table.order:
            yield added[order - 1]
            yield from walk.row_slots(table, order)

    with writing(path) as file:
        file.write(_settings(table) + b"\\data\\\n")
        file.writelines(b"ngram %d=%d\n" % pair for pair in enumerate(counts, 1))
        for order in track(range(1, len(counts) + 1), "Writing", len(counts)):
            file.write(b"\n\\%d-grams:\n" % order)
            if order == 1:
                file.writelines(f"{ZERO:g}\t{marker}\t0\n".encode() for marker in absent)
            for lines in work.local_map(
                partial(_format, table, spelled, spelled.ends - spelled.starts + 1), batches(order)
            ):
                file.write(lines.data)
        file.write(b"\n\\end\\\n")
