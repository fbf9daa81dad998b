"""Fill a table with n-grams whose probabilities and back-off weights are given."""

from functools import partial

import numpy as np

from gradgram.runtime.store import Stored
from gradgram.runtime.workspace import Workspace
from gradgram.table.pack import PackableLevel, pack
from gradgram.table.table import Draft, Table
from gradgram.tree.levels import count_levels
from gradgram.tree.listing import group_listings
from gradgram.tree.shards import HeavyContext, Shard


def _levels(skipped: int, shard: Shard) -> list[PackableLevel]:
    windows = shard.windows()
    numbers = np.append(windows[:, shard.order].view(np.float32), np.float32(0))
    levels = []
    for level in count_levels(shard, windows)[skipped:]:
        values, is_weight = numbers[level.ended], level.word == shard.size
        weights = np.flatnonzero(is_weight)
        backoff = np.zeros(len(level.token), np.float32)
        backoff[level.context[weights]] = values[weights]
        listed = (level.ended >= 0) & ~is_weight
        levels.append(PackableLevel(level.token, level.parent, backoff, level.context, level.word, values, listed))
    return levels


def from_listings(table: Table, parts: list[Stored], work: Workspace) -> Draft:
    """Fill an empty table from some of `tree.listing`'s arrays. It empties `parts`.

    Every token must be listed as a unigram. Of an n-gram that is listed twice, the later one counts.
    """
    shards = group_listings(parts, table.order, len(table.vocabulary), work)

    def heavy_level(heavy: HeavyContext) -> PackableLevel:
        level = _levels(0, shards.shard(heavy, heavy.own))[0]
        token = np.array(heavy.context[-1:] or [0])
        return level._replace(token=token, parent=token * 0, backoff=level.backoff.sum(keepdims=True))

    pieces = pack(shards.root, heavy_level, shards.shard, partial(_levels, 1), shards.size, table.ngrams, work)
    return Draft(table, pieces, shards.total)
