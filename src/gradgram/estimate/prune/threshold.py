"""Turn a threshold into a number of n-grams, by the rule of SRILM's `-prune`, so that a recipe keeps its size."""

from functools import partial
from itertools import pairwise

import numpy as np

from gradgram.estimate.prune.frequencies import UsedLevel
from gradgram.estimate.prune.shrink import entropy_saved, tasks
from gradgram.runtime.arrays import Float64s, Mask
from gradgram.runtime.workspace import Workspace


def _passing(below: UsedLevel, level: UsedLevel, history: Float64s, threshold: float, part: slice) -> Mask:
    context, shorter = level.prefix[part], below.probability[level.suffix[part]]
    left = below.backoff[context] * below.room[context]
    return history[context] * entropy_saved(level.probability[part], left, shorter, below.room[context]) >= threshold


def size_at(levels: list[UsedLevel], stop: int, threshold: float, work: Workspace) -> int:
    """How many n-grams save at least `threshold`, or are the prefix of one that does, or are unigrams.

    That rule takes a context's frequency from the chain rule, and gives `<s>` that of `</s>`.
    """
    history, kept = levels[0].probability.copy(), list[Mask]()
    history[-1] = history[stop] if stop >= 0 else 0
    for below, level in pairwise(levels):
        parts = work.local_map(partial(_passing, below, level, history, threshold), tasks(len(level.word)))
        kept.append(np.concatenate([np.empty(0, bool), *parts]))
        history = history[level.prefix] * level.probability
    for depth in range(len(kept) - 1, 0, -1):
        kept[depth - 1][levels[depth + 1].prefix[kept[depth]]] = True
    return len(levels[0].word) - 1 + sum(map(np.count_nonzero, kept))
