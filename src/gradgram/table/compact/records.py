"""The bits of a compact table: one record for each n-gram, in blocks of 32, and the steps that write and read them.

The records run from the unigrams, in id order with `<s>` last, to the longest n-grams, sorted by prefix and then word.
An n-gram is also a context, whose row is the records from its own `ROW` up to that of the next record. So each order
ends with at least one record of padding, and with as many as fill its last block.

    KEY      a bigram's word; from order 3 up, the place of the n-gram's suffix in its own row, which is far smaller
    ROW      the record that its row starts at, less the `FIRST_ROW` of its block
    LOG      its log10 probability, as an index into its order's codebook
    BACKOFF  its log10 back-off weight, likewise

Each block has its own width for each field, from 0 to 31 bits. Its entry in the directory holds:

    OFFSET     where its records start, in 32-bit words; 32 records of n bits take n words
    FIRST_KEY  the key of its first record, so that a search of a long row finds its block from the directory alone
    FIRST_ROW  the record that its first record's row starts at
    WIDTHS     the four widths, a byte each, from the low byte up

A file's arrays are not trusted: every step here checks its bounds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradgram.errors import DamagedModelError
from gradgram.runtime.arrays import Float32s, Int32s, Int64s
from gradgram.runtime.kernels import inline, kernel, load8

Words = NDArray[np.uint32]

BLOCK_BITS = 5
BLOCK = 1 << BLOCK_BITS  # records
FIELDS, COLUMNS = 4, 4  # of a record, and of the directory
KEY, ROW, LOG, BACKOFF = range(FIELDS)
OFFSET, FIRST_KEY, FIRST_ROW, WIDTHS = range(COLUMNS)
SPARE_WORDS = 2  # after the last block, since a field is read eight bytes at a time
MAX_RECORDS = 2**30  # so that an offset fits in 32 bits, however wide the records
_MAX_WIDTH = 31


class CompactArrays(NamedTuple):
    directory: Words  # (blocks, COLUMNS)
    codebook_starts: Int64s  # (order, 2): where each order's codebooks of probabilities and of back-off weights start
    codebooks: Float32s
    records: Words


class RecordBlock(NamedTuple):
    """An entry of the directory, decoded and checked."""

    start: int  # in bits
    first_row: int
    width: int  # of a whole record
    widths: tuple[int, int, int, int]


def first_records(counts: list[int]) -> list[int]:
    """Where each order's records start, and where the last order's end, given how many each has before padding."""
    return np.cumsum([0, *((count // BLOCK + 1) * BLOCK for count in counts)]).tolist()  # type: ignore[no-any-return]


@inline
def block_at(arrays: CompactArrays, number: int) -> RecordBlock:
    """`number` must be inside the directory."""
    at = np.uint64(number)
    offset, packed = np.int64(arrays.directory[at, OFFSET]), np.int64(arrays.directory[at, WIDTHS])
    key, row = packed & _MAX_WIDTH, (packed >> 8) & _MAX_WIDTH
    log, backoff = (packed >> 16) & _MAX_WIDTH, (packed >> 24) & _MAX_WIDTH
    width = key + row + log + backoff
    if offset + width + SPARE_WORDS > len(arrays.records):
        raise DamagedModelError
    return RecordBlock(32 * offset, np.int64(arrays.directory[at, FIRST_ROW]), width, (key, row, log, backoff))  # type: ignore[arg-type]


@inline
def bit_of(block: RecordBlock, record: int) -> int:
    return block.start + (record & (BLOCK - 1)) * block.width


@inline
def read_bits(records: Words, bit: int, width: int) -> int:
    return (load8(records, bit >> 5) >> (bit & 31)) & ((1 << width) - 1)


@inline
def fields_of(arrays: CompactArrays, record: int) -> tuple[int, int, int, int]:
    """A record's fields, with its block's `FIRST_ROW` added to its `ROW`."""
    block = block_at(arrays, record >> BLOCK_BITS)
    (key, row, log, backoff), bit = block.widths, bit_of(block, record)
    return (
        read_bits(arrays.records, bit, key),
        read_bits(arrays.records, bit + key, row) + block.first_row,
        read_bits(arrays.records, bit + key + row, log),
        read_bits(arrays.records, bit + key + row + log, backoff),
    )


@kernel
def _read(arrays: CompactArrays, low: int, fields: Int32s) -> None:
    for at in range(fields.shape[1]):
        fields[KEY, at], fields[ROW, at], fields[LOG, at], fields[BACKOFF, at] = fields_of(arrays, low + at)


def read_records(arrays: CompactArrays, low: int, high: int) -> Int32s:
    """The fields of a range of records, as (FIELDS, records)."""
    if not 0 <= low <= high <= BLOCK * len(arrays.directory):
        raise DamagedModelError
    fields = np.empty((FIELDS, high - low), np.int32)
    _read(arrays, low, fields)
    return fields


def decoded(arrays: CompactArrays, depth: int, field: int, codes: Int32s) -> Float32s:
    """The numbers that some `LOG` or `BACKOFF` fields stand for, in the order of contexts of this length."""
    return arrays.codebooks[arrays.codebook_starts[depth, field - LOG] :].take(codes, mode="clip")


@kernel
def _write(fields: Int32s, widths: Int32s, records: Words) -> None:
    word = pending = filled = 0  # the bits that wait for a whole word, and how many they are
    for at in range(fields.shape[1]):
        for field in range(FIELDS):
            pending |= fields[field, at] << filled
            filled += widths[field, at >> BLOCK_BITS]
            records[np.uint64(word)] = pending  # written whether or not it is whole, which spares a branch
            whole = filled // 32
            word, pending, filled = word + whole, pending >> (32 * whole), filled % 32


def write_records(fields: Int32s) -> tuple[Words, Words]:
    """The directory, with offsets from 0, and the records of some whole blocks. It changes `fields`."""
    blocks = fields.reshape(FIELDS, -1, BLOCK)
    directory = np.empty((blocks.shape[1], COLUMNS), np.uint32)
    directory[:, FIRST_KEY], directory[:, FIRST_ROW] = blocks[KEY, :, 0], blocks[ROW, :, 0]
    blocks[ROW] -= blocks[ROW, :, :1].copy()
    widths = np.frexp(blocks.max(axis=2))[1]  # a whole number's binary exponent is its length in bits
    words = widths.sum(axis=0)
    directory[:, OFFSET], directory[:, WIDTHS] = words.cumsum() - words, 256 ** np.arange(FIELDS) @ widths
    records = np.empty(words.sum() + 1, np.uint32)
    _write(fields, widths, records)
    return directory, records[:-1]
