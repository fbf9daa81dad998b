"""Write a table as a strict ARPA file, whose numbers restore every float32 exactly."""

import json
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gradgram.errors import DamagedModelError
from gradgram.formats.arpa import ZERO, escape
from gradgram.runtime.arrays import Bytes, Float32s, Ids
from gradgram.runtime.files import PathLike, writing
from gradgram.runtime.kernels import copy_bytes, inline, kernel, load8, prefetch, store8
from gradgram.runtime.progress import track
from gradgram.runtime.workspace import Workspace
from gradgram.table import walk
from gradgram.table.table import Table
from gradgram.table.unlisted import unlisted
from gradgram.text import spans
from gradgram.text.characters import ASCII_SPACE
from gradgram.text.spans import CHARACTERS, Spans
from gradgram.text.vocabulary import START, STOP, UNKNOWN

_POWERS = 10 ** np.arange(17)
# By a float32's exponent: the decimals that tell it from its neighbours.
_DECIMALS = np.ceil((127 + 23 - np.arange(256)) * np.log10(2)).clip(1, 16).astype(np.int64)
_NUMBER_BYTES = 32
_INLINE = 15  # bytes of a token that its record holds
_ZEROS = 0x3030303030303030
_MINUS, _POINT, _SPACE, _TAB, _NEWLINE = b"-. \t\n"


@inline
def _line_bytes(order: int) -> int:
    """The most that a line of short tokens takes."""
    return 2 * _NUMBER_BYTES + 16 * order


@inline
def _eight_digits(number: int) -> int:
    """The digits of a number below 10^8, one to a byte and the first lowest: split in halves three times over."""
    fours = (number // 10000) | ((number % 10000) << 32)
    high = ((fours * 10486) >> 20) & 0x0000007F0000007F  # each half divided by 100
    twos = high | ((fours - high * 100) << 16)
    high = ((twos * 103) >> 10) & 0x000F000F000F000F  # each quarter divided by 10
    return high | ((twos - high * 10) << 8)


@inline
def _number(log: float, out: Bytes, at: int) -> int:
    """Write a float32 with just the decimals that restore it."""
    if not log < 1e7:
        raise DamagedModelError
    size = abs(np.float32(ZERO if log < -1e7 else log))
    out[np.uint64(at)] = _MINUS
    at += log < 0
    whole, decimals, digits = int(size), int(_DECIMALS[np.float32(size).view(np.uint32) >> 23]), 1
    fraction = int((np.float64(size) - whole) * _POWERS[decimals] + 0.5) * int(_POWERS[16 - decimals])
    while whole >= _POWERS[digits]:
        digits += 1
    store8(out, at, ((_eight_digits(whole) if whole > 9 else whole << 56) + _ZEROS) >> (64 - 8 * digits))
    at += digits
    out[np.uint64(at)] = _POINT
    store8(out, at + 1, _eight_digits(fraction // 10**8) + _ZEROS)
    store8(out, at + 9, _eight_digits(fraction % 10**8) + _ZEROS)
    return at + (1 + decimals) * (fraction > 0)


@kernel
def _lines(ids: Ids, logs: Float32s, weights: Float32s, records: Bytes, spelled: Spans, out: Bytes) -> int:
    """Returns how many bytes it wrote, or -1 if they do not fit."""
    at, columns = 0, ids.shape[1]
    for row in range(len(ids)):
        for column in range(columns):
            prefetch(records, 16 * ids[min(row + 8, len(ids) - 1), column])
        at = _number(logs[row], out, at)
        for column in range(columns):
            out[np.uint64(at)] = _SPACE if column else _TAB
            token = ids[row, column]
            store8(out, at + 1, load8(records, 16 * token))
            store8(out, at + 9, load8(records, 16 * token + 8))
            length = records[np.uint64(16 * token + _INLINE)] + 0
            if length > _INLINE:
                length = spelled.ends[token] - spelled.starts[token]
                if at + length + (len(ids) - row + 1) * _line_bytes(columns) > len(out):
                    return -1
                copy_bytes(spelled.data, spelled.starts[token], length, out, at + 1)
            at += 1 + length
        if len(weights):
            out[np.uint64(at)] = _TAB
            at = _number(weights[row], out, at + 1)
        out[np.uint64(at)] = _NEWLINE
        at += 1
    return at


def _records(spelled: Spans) -> Bytes:
    """Sixteen bytes for each token, so that most are one fetch: its first bytes, and then its length."""
    records = sliding_window_view(np.pad(spelled.data, (0, 16)), 16)[spelled.starts]
    records[:, _INLINE] = np.minimum(spelled.ends - spelled.starts, _INLINE + 1)
    return records.ravel()


def _format(table: Table, records: Bytes, spelled: Spans, batch: walk.Slots | tuple[Ids, Float32s]) -> Bytes:
    ids, logs = batch.ngrams(table) if isinstance(batch, walk.Slots) else batch
    weights = table.backoffs(ids) if ids.shape[1] < max(table.order, 2) else np.empty(0, np.float32)
    out = np.empty((len(ids) + 1) * (_line_bytes(ids.shape[1]) + 8), np.uint8)
    while (size := _lines(ids, logs, weights, records, spelled, out)) < 0:
        out = np.empty(2 * len(out), np.uint8)
    return out[:size]


def _settings(table: Table, escaped: bool) -> bytes:
    """The line that tells our reader what a plain ARPA file cannot, if there is any such thing. Others skip it."""
    tokenizer, options = table.tokenizer, table.tokenizer.options
    usual = (options.tokens, options.unit, options.lowercase, options.closed_vocab) == ("space", "line", False, False)
    if usual and tokenizer.verbatim and options.field == "text" and not (table.zeros or escaped) and table.order > 1:
        return b""
    settings = json.dumps({"order": table.order, "escaped": escaped, "text": tokenizer.settings()})
    return b"# gradgram " + settings.replace("<s>", "\\u003cs>").encode() + b"\n"  # scripts look for the line with <s>


def _marker_lines(table: Table, as_text: Callable[[tuple[Ids, Float32s]], Bytes]) -> Iterator[bytes]:
    """The unigrams `</s>` and `<s>`, after `<unk>` if the model has none.

    A common script copies the line of `<s>` as a second `</s>`, and KenLM takes the first. MITLM takes no back-off
    weight after `</s>`.
    """
    vocabulary, zero = table.vocabulary, np.array([ZERO], np.float32)
    if UNKNOWN not in vocabulary:
        yield f"{ZERO:g}\t{UNKNOWN}\t0\n".encode()
    if STOP in vocabulary:
        stop = np.array([[vocabulary.stop]], np.int32)
        yield as_text((stop, table.score_ngrams(stop)[0].astype(np.float32))).tobytes().replace(b"\t0\n", b"\n")
    else:
        yield f"{ZERO:g}\t{STOP}\n".encode()
    yield as_text((np.array([[vocabulary.start]], np.int32), zero)).tobytes()


def write(table: Table, path: PathLike, work: Workspace) -> None:
    vocabulary, tokenizer = table.vocabulary, table.tokenizer
    escaped = tokenizer.mode == CHARACTERS or bool(np.isin(vocabulary.text, list(ASCII_SPACE.encode())).any())
    tokens = [escape(token, tokenizer.verbatim) for token in vocabulary] if escaped else vocabulary.tokens
    spelled = spans.of_tokens([*tokens, START])
    added = unlisted(table)
    counts = [listed + len(ids) for listed, (ids, _) in zip(table.ngrams, added, strict=True)]
    counts[0] += 1 + sum(marker not in vocabulary for marker in (STOP, UNKNOWN))
    counts += [0] * (table.order == 1)  # KenLM takes no fewer than two orders

    def batches(order: int) -> Iterator[walk.Slots | tuple[Ids, Float32s]]:
        if order == 1:
            for ids, logs in walk.ngrams(table, 1):
                yield ids[others := ids[:, 0] != vocabulary.stop], logs[others]
        elif order <= table.order:
            yield added[order - 1]
            yield from walk.row_slots(table, order)

    as_text = partial(_format, table, _records(spelled), spelled)
    with writing(path) as file:
        file.write(_settings(table, escaped) + b"\\data\\\n")
        file.writelines(b"ngram %d=%d\n" % pair for pair in enumerate(counts, 1))
        for order in track(range(1, len(counts) + 1), "Writing", len(counts)):
            file.write(b"\n\\%d-grams:\n" % order)
            if order == 1:
                file.writelines(_marker_lines(table, as_text))
            for lines in work.local_map(as_text, batches(order)):
                file.write(lines.data)
        file.write(b"\n\\end\\\n")
