"""Long rows in order of probability, each sorted when a draw first meets it."""

from typing import NamedTuple

import numpy as np

from gradgram.runtime.arrays import Float64s, Int64s
from gradgram.runtime.kernels import inline
from gradgram.table.cells import row_slots
from gradgram.table.lanes import LENGTH, LEVEL, Job

LONG = 32  # slots; a shorter row is quicker to scan than to fetch sorted


class Ranked(NamedTuple):
    starts: Int64s  # two for every LONG cells: where the row there starts below, or 0 if it is not sorted yet
    entries: Int64s
    masses: Float64s  # their running sum, for those who need one

    @classmethod
    def empty(cls, cells: Int64s) -> "Ranked":
        return cls(np.zeros(2 * (len(cells) // LONG + 1), np.int64), np.zeros(1024, np.int64), np.zeros(1024))

    def with_row(self, place: int, entries: Int64s, masses: Float64s) -> "Ranked":
        """The first entry counts those in use. Pages that are never written take no memory."""
        start, grown = int(self.entries[0]) + 1, self
        if (end := start + len(entries)) > len(self.entries):
            grown = Ranked(self.starts, np.empty(4 * end, np.int64), np.empty(4 * end))
            grown.entries[:start], grown.masses[:start] = self.entries[:start], self.masses[:start]
        grown.entries[start:end], grown.masses[start : start + len(masses)] = entries, masses
        grown.starts[place], grown.entries[0] = start, end - 1
        return grown


@inline
def place(base: int, level: int) -> int:
    """A long row's index in `starts`. It is kept twice: as the first row of a path, and as a later one."""
    return 2 * (base // LONG) + (level > 0)


@inline
def any_unranked(cells: Int64s, job: Job, busy: int, ranked: Ranked) -> bool:
    """Set each lane's LEVEL to that of a long row which it needs sorted, or to -1."""
    found = False
    for index in range(busy):
        path, job.lanes[index, LEVEL] = job.paths[index, : job.lanes[index, LENGTH]], -1
        for level in range(len(path)):
            base, slots = row_slots(cells, path[level])
            if slots > LONG and not ranked.starts[place(base, level)]:
                job.lanes[index, LEVEL], found = level, True
    return found
