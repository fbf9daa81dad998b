"""Read an ARPA file, leniently: any white space, any prose before `\\data\\`, n-grams in any order."""

import io
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import IO, Any, NamedTuple

import numpy as np

from gradgram.errors import GradgramError
from gradgram.formats.arpa import ZERO, unescape
from gradgram.formats.arpa_lines import Entries, parse
from gradgram.options.estimating import MAX_ORDER
from gradgram.options.reading import Reading
from gradgram.runtime.arrays import Ids
from gradgram.runtime.files import PathLike
from gradgram.runtime.store import Store, Stored
from gradgram.runtime.workspace import Workspace
from gradgram.table.listed import from_listings
from gradgram.table.table import Draft, Table
from gradgram.text import spans
from gradgram.text.spans import CHARACTERS, Spans
from gradgram.text.tokenizer import Tokenizer
from gradgram.text.vocabulary import CAPITAL_UNKNOWN, MAX_TOKEN_BYTES, MAX_VOCABULARY, START, STOP, UNKNOWN, Vocabulary
from gradgram.tree.listing import listing

_BLOCK = 1 << 21
_LARGE = 1 << 27  # bytes that the n-grams take while they are sorted
_LONGEST_LINE = 1 << 26  # the settings line holds a whole tokenizer
_MOST_UNIGRAM_BYTES = 1 << 30  # they are parsed whole, and an offset into them is 32 bits
_MOST_PROSE = 1000  # lines before \data\
_SETTINGS = re.compile(rb"[^{]{0,12}gradgram[^\w{]{0,4}(?={)")  # loosely, so that a damaged line is not taken for prose
_COUNT = re.compile(rb"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")
_HEADING = re.compile(rb"\\(?:(\d{1,9})-grams:|end\\)[ \t\r]*\n")
_END = -1
_NO_UNKNOWN = -100.0  # the log10 of <unk> in a file that lacks it, as in KenLM
_MARKERS = START, STOP, UNKNOWN, CAPITAL_UNKNOWN


class _Listed(NamedTuple):
    listing: Stored
    entries: int
    breaks: int
    fault: str  # what is wrong with the line after those breaks, if anything


def _fault(entries: Entries, length: int) -> str:
    return "" if entries.whole else f"not an entry of {length} tokens with a log10 of 0 or less"


class _Spelling(NamedTuple):
    """The tokens as the file spells them, and how its entries become a listing."""

    tokens: Vocabulary  # at the model's ids
    markers: Vocabulary  # <s>, and any other spelling of <unk>
    marker_ids: Ids  # the model's id for each of those, and then -1
    order: int
    exact_zeros: bool

    def _ids(self, tokens: Spans) -> Ids:
        """-1 for a token that the model does not have."""
        ids = self.tokens.ids(tokens)
        rest = np.flatnonzero(ids < 0)
        ids[rest] = self.marker_ids[self.markers.ids(Spans(tokens.data, tokens.starts[rest], tokens.ends[rest]))]
        return ids

    def listed(self, entries: Entries, length: int, store: Store) -> _Listed:
        ids = self._ids(entries.tokens).reshape(-1, length)
        logs, backoffs, count = entries.logs, entries.backoffs, len(ids)
        breaks, fault = entries.breaks, _fault(entries, length)
        if ids.min(initial=0) < 0:
            known = (ids >= 0).all(axis=1)
            if length > 1:
                fault, breaks = "a token that is not among the unigrams", entries.lines[known.argmin()]
            ids, logs, backoffs = ids[known], logs[known], backoffs[known]
        if self.exact_zeros:
            logs, backoffs = (np.where(array == ZERO, np.float32(-np.inf), array) for array in (logs, backoffs))
        rows = listing(ids, logs, backoffs) if length <= self.order else listing(ids[:0, :1], 0)
        return _Listed(store.keep(rows), count, breaks, fault)


def _list_block(spelling: _Spelling, length: int, store: Store, text: memoryview) -> _Listed:
    return spelling.listed(parse(text, length), length, store)


class _ArpaReader:
    def __init__(self, file: IO[bytes], path: PathLike, work: Workspace, stream: bool) -> None:
        self._file, self._path, self._work, self._stream = file, path, work, stream
        self._line = 0  # how many have been read
        self._tokenizer = Tokenizer(Reading(tokens="space"))
        self._own_order = 0  # set by the settings line, which marks a file as gradgram's
        self._escaped = False
        self._about: dict[str, Any] = {"method": "read from ARPA"}
        self._counts: list[int] = []
        self._listings: list[Stored] = []

    def _error(self, fault: str) -> GradgramError:
        return GradgramError(f"{self._path}, line {self._line}: {fault}. Mend that line, or copy the file again.")

    def _next_line(self) -> bytes:
        self._line += 1
        return self._rest_of_line()

    def _rest_of_line(self) -> bytes:
        if len(line := self._file.readline(_LONGEST_LINE)) == _LONGEST_LINE:
            raise GradgramError(f"{self._path} is not a model: it has a line of over 64 MB. Give a .gg or ARPA file.")
        return line

    def _read_preamble(self) -> None:
        while (line := self._next_line()).removeprefix(b"\xef\xbb\xbf").strip() != b"\\data\\":
            if not line or self._line > _MOST_PROSE or b"\0" in line:
                raise GradgramError(
                    f"{self._path} is not a model. Give a .gg or ARPA file, such as `gradgram count` writes."
                )
            if opening := _SETTINGS.match(line):
                try:
                    settings = json.loads(line[opening.end() :])
                    self._tokenizer = Tokenizer.from_settings(settings["text"])
                    self._own_order = range(1, MAX_ORDER + 1)[settings["order"] - 1]
                    self._escaped = bool(settings.get("escaped", self._tokenizer.mode == CHARACTERS))
                except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                    raise self._error("text settings that are damaged, or from a newer gradgram") from None
        while (line := self._next_line()).strip() != b"\\1-grams:" or not self._counts:
            count = _COUNT.fullmatch(line.strip())
            if count and int(count[1]) == len(self._counts) + 1 <= MAX_ORDER:
                self._counts.append(int(count[2]))
            elif not line.isspace():
                raise self._error(
                    f"expected `ngram {len(self._counts) + 1}=COUNT`, up to order {MAX_ORDER}, or `\\1-grams:`"
                )

    def _blocks(self) -> Iterator[tuple[int, memoryview]]:
        """Runs of whole lines, each with the order of its section. Each section starts with a run, if an empty one."""
        order = 1
        while block := self._file.read(_BLOCK):
            block += self._rest_of_line()
            block += b"\n" * (not block.endswith(b"\n"))
            start, at = 0, -1
            while (at := block.find(b"\\", at + 1)) >= 0:
                heading = _HEADING.match(block, at)
                if heading and not block[block.rfind(b"\n", 0, at) + 1 : at].strip():
                    yield order, memoryview(block)[start : block.rfind(b"\n", 0, at) + 1]
                    order, start = int(heading[1] or _END), heading.end()
            yield order, memoryview(block)[start:]

    def _unigrams(self, blocks: Iterable[tuple[int, memoryview]]) -> Entries:
        """The first section, within a size that its declared count could need."""
        if self._counts[0] > MAX_VOCABULARY:
            raise self._error(f"{self._counts[0]:,} unigrams are over the limit of {MAX_VOCABULARY:,}")
        text = bytearray()
        for _, block in blocks:
            text += block
            if len(text) > min(16 * MAX_TOKEN_BYTES + 256 * self._counts[0], _MOST_UNIGRAM_BYTES):
                raise self._error(f"the 1-grams run on far past the {self._counts[0]:,} declared")
        return parse(memoryview(text), 1)

    def _vocabulary(self, listed: Vocabulary, logs: dict[str, float]) -> tuple[Vocabulary, Vocabulary]:
        """The model's tokens, and the same as the file spells them. `logs` has those of the file's markers."""
        tokenizer = self._tokenizer
        for marker in () if self._stream else (*tokenizer.framing.opening, *tokenizer.framing.closing):
            if marker not in logs:
                raise GradgramError(
                    f"{self._path} has no {marker} among its 1-grams, so it cannot score sentences. "
                    "Add that token, or use `unit='stream'`."
                )
        # Our own files list </s> and <unk> with probability 0 for other readers, even if the model has neither.
        needed = {*tokenizer.markers, *tokenizer.given_tokens()} if self._own_order else {UNKNOWN}
        unused = [marker for marker in {STOP, UNKNOWN} - needed if self._own_order and logs.get(marker) == ZERO]
        dropped = listed.ids([START, *unused, *[CAPITAL_UNKNOWN] * tokenizer.capital_unknown])
        kept, missing = np.delete(np.arange(len(listed)), dropped[dropped >= 0]), ({STOP, UNKNOWN} & needed) - set(logs)
        if len(kept) and not (self._escaped or missing):
            return (vocabulary := tokenizer.vocabulary(listed.spans(kept))), vocabulary
        spellings = [*map(listed.tokens.__getitem__, kept.tolist()), *missing] or [UNKNOWN]
        by_token = {unescape(spelling) if self._escaped else spelling: spelling for spelling in spellings}
        vocabulary = tokenizer.vocabulary(by_token)
        return vocabulary, Vocabulary.intern(spans.of_tokens([by_token[token] for token in vocabulary]))[0]

    def _read_unigrams(self, entries: Entries) -> tuple[Vocabulary, _Spelling]:
        listed, numbers = Vocabulary.intern(entries.tokens)
        try:
            listed.text.tobytes().decode()
        except UnicodeError:
            raise GradgramError(f"{self._path} has tokens that are not UTF-8. Convert it, as iconv does.") from None
        firsts = np.unique(numbers, return_index=True)[1][numbers]  # of a token's entries, KenLM takes the first
        entries = entries._replace(logs=entries.logs[firsts], backoffs=entries.backoffs[firsts])
        logs = {
            marker: float(entries.logs[numbers == listed.find(marker)][0]) for marker in _MARKERS if marker in listed
        }
        if not entries.whole or len(numbers) != self._counts[0]:  # a marker may be missing only for that reason
            self._take(iter([_Listed(numbers, len(numbers), entries.breaks, _fault(entries, 1))]), 1)
        vocabulary, spelled = self._vocabulary(listed, logs)
        if logs.get(START, ZERO) != ZERO:
            self._about["start_log10"] = max(logs[START], ZERO)
        if UNKNOWN in vocabulary:  # an entry of the file's own comes later, and takes its place
            self._listings.append(listing(vocabulary.ids([UNKNOWN])[:, None], _NO_UNKNOWN))
        markers = Vocabulary.of([START, CAPITAL_UNKNOWN])
        unknown = vocabulary.find(UNKNOWN) if self._tokenizer.capital_unknown else -1
        ids = np.array([*(vocabulary.start if marker == START else unknown for marker in markers), -1], np.int32)
        order = min(self._own_order or MAX_ORDER, len(self._counts))
        spelling = _Spelling(spelled, markers, ids, order, self._own_order > 0)
        self._take(iter([spelling.listed(entries, 1, self._work.store)]), 1)
        return vocabulary, spelling

    def _take(self, results: Iterator[_Listed], order: int) -> None:
        """Keep one section's entries, and read on past the heading of the next."""
        entries = 0
        for listed in results:
            self._line += listed.breaks
            if listed.fault:
                self._line += 1
                raise self._error(listed.fault)
            entries += listed.entries
            self._listings.append(listed.listing)
            if entries > self._counts[order - 1] + _BLOCK:
                raise self._error(f"the {order}-grams run on far past the {self._counts[order - 1]:,} declared")
        self._line += 1
        if entries != self._counts[order - 1]:
            raise self._error(
                f"the {order}-grams end after {entries:,} entries, not the {self._counts[order - 1]:,} declared"
            )

    def _spill_early(self) -> None:
        """Send a large file's n-grams, and then its table, through the disk, if that has plenty of room.

        While they are sorted they take three times the table's memory, and fresh memory is hardly quicker than a file.
        """
        store, size = self._work.store, 12 * (len(self._counts) + 1) * sum(self._counts)
        folder = store.folder.parent
        if size > _LARGE and os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > 4 * size:
            store.room = 0

    def read(self) -> Draft:
        self._read_preamble()
        self._spill_early()
        sections = groupby(self._blocks(), key=lambda block: block[0])
        vocabulary, spelling = self._read_unigrams(self._unigrams(next(sections, (1, ()))[1]))
        done = 1
        for order, blocks in sections:
            if order == _END and not any(self._counts[done:]):
                about, zeros = self._about, spelling.exact_zeros
                table = Table.empty(self._tokenizer, vocabulary, spelling.order, about=about, zeros=zeros)
                return from_listings(table, self._listings, self._work)
            if not done < order <= len(self._counts) or any(self._counts[done : order - 1]):
                raise self._error("a section that is missing, out of turn or not declared")
            task = partial(_list_block, spelling, order, self._work.store)
            self._take(self._work.local_map(task, (text for _, text in blocks), f"Reading {order}-grams"), order)
            done = order
        raise self._error("the file is cut short before `\\end\\`")


def read(file: IO[bytes], path: PathLike, work: Workspace, stream: bool = False) -> Draft:
    """A file that is to be read as a `stream` need not list `<s>` or `</s>`."""
    if re.search(rb"\\data\\\r+ngram", file.peek(_BLOCK)):  # type: ignore[attr-defined]
        file = io.BytesIO(file.read().replace(b"\r", b"\n"))  # its lines end in CR alone
    return _ArpaReader(file, path, work, stream).read()
