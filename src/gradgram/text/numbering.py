"""Give the tokens of a text their ids, in one pass over its blocks: a pipe cannot be read twice.

Each block is numbered alone, on any worker. A census joins the blocks' tokens, and once the vocabulary is chosen
from it, every block is renumbered.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Bytes, Ids, Int64s
from gradgram.runtime.store import Store, Stored, discard
from gradgram.runtime.workspace import Workspace
from gradgram.text import spans
from gradgram.text.tokenizer import Piece, Tokenizer
from gradgram.text.vocabulary import Vocabulary

_TOKEN_COST = 240  # bytes of memory for each distinct token, at the peak


class NumberedBlock(NamedTuple):
    """A block in ids of its own."""

    ids: Stored
    text: Bytes  # its distinct tokens, joined
    counts: Int64s
    sequences: int
    size: int  # in bytes, if the tokenizer counts them


def number_block(tokenizer: Tokenizer, store: Store, piece: Piece) -> NumberedBlock:
    split = tokenizer.running(piece)
    vocabulary, ids = Vocabulary.intern(split.tokens, expected=1 << 15)
    counts = np.bincount(np.add(ids, 2, dtype=np.int64), minlength=2)[2:]  # without the markers
    return NumberedBlock(store.keep(ids), vocabulary.text, counts, (len(ids) - int(counts.sum())) // 2, split.size)


def regrouped(counts: Int64s, ids: Ids, size: int) -> Int64s:
    """The counts of `size` new tokens, given each old token's count and new id."""
    return np.bincount(ids, counts, size)[:size].astype(np.int64)


def _renumber(store: Store, job: tuple[Stored, Ids]) -> Stored:
    ids, mapping = job
    return store.keep(mapping.take(ids[:]))


class Census:
    """The tokens of some blocks, numbered as they came, after the `known` ones."""

    def __init__(self, known: list[str], blocks: Iterable[NumberedBlock], work: Workspace) -> None:
        self.tokens = Vocabulary.intern(spans.of_tokens(known))[0]
        self.known = len(self.tokens)
        self.counts, self.sequences, self.size = np.zeros(len(self.tokens), np.int64), 0, 0
        self._blocks: list[tuple[Stored, Stored]] = []  # a block's ids, and what they are in the census
        self._work = work
        waiting, distinct = [], 0
        for block in blocks:  # they join in batches as large as the census, which keeps the cost linear
            waiting.append(block)
            distinct += len(block.counts)
            if distinct > min(max(4 * len(self.tokens), 1 << 21), 2 * work.quarter // _TOKEN_COST):
                self._join(waiting)
                waiting, distinct = [], 0
        self._join(waiting)

    def _join(self, blocks: list[NumberedBlock]) -> None:
        texts = [self.tokens.text, *(block.text for block in blocks)]
        counts = [self.counts, *(block.counts for block in blocks)]
        joined = spans.of_joined(np.concatenate([*(text[:-8] for text in texts), np.zeros(8, np.uint8)]))
        expected = len(self.tokens) + (len(joined.starts) - len(self.tokens)) // 3
        self.tokens, ids = Vocabulary.intern(joined, expected)
        size, cure = _TOKEN_COST * len(self.tokens) + 4 * len(self.tokens.text), "Use `tokens` with a subword tokenizer"
        self._work.require(size, f"A vocabulary of {len(self.tokens):,} or more", cure, 3 * self._work.quarter)
        self.counts = regrouped(np.concatenate(counts), ids, len(self.tokens))
        mappings = np.split(ids, np.cumsum([len(part) for part in counts[:-1]]))[1:]
        for block, mapping in zip(blocks, mappings, strict=True):
            self._blocks.append((block.ids, self._work.store.keep(mapping.copy())))
            self.sequences, self.size = self.sequences + block.sequences, self.size + block.size

    def renumbered(self, vocabulary: Vocabulary, ids: Ids) -> list[Stored]:
        """The blocks in the ids of a vocabulary, given each token's id there. It frees their first ids as it goes."""
        markers = np.array([vocabulary.stop, vocabulary.start], np.int32)  # CLOSE and OPEN index from the end
        jobs: Iterator[tuple[Stored, Ids]] = (
            (numbered, np.append(ids[mapping[:]], markers)) for numbered, mapping in self._blocks
        )
        chunks: list[Stored] = []
        for chunk in self._work.map(partial(_renumber, self._work.store), jobs, "Numbering", len(self._blocks)):
            for stored in self._blocks[len(chunks)]:
                discard(stored)
            self._blocks[len(chunks)] = chunk, chunk
            chunks.append(chunk)
        return chunks
