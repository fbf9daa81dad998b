"""Find the most n-grams that fit in a file of a given size, by trying: compression cannot be foretold."""

from collections.abc import Callable

from gradgram.errors import GradgramError
from gradgram.estimate.prune.shrink import Shrinking
from gradgram.runtime.workspace import Workspace

_NEAR = 0.995  # a file that fills this share of the budget is good enough
_TRIES = 12
_FIRST_GUESS = 3  # bytes for each n-gram, about the least of any format, so that the first try is just too large


def too_small(budget: int, least: int) -> GradgramError:
    return GradgramError(
        f"No model fits in {budget:,} bytes: the vocabulary alone takes {least:,}. "
        f"Give a `size` of {least} or more, or a shorter `vocab`."
    )


def fitted(model: Shrinking, budget: int, measure: Callable[[Shrinking], int], work: Workspace) -> Shrinking:
    """`measure` gives the bytes of a model's file. Each try is pruned from the smallest one that was too large."""
    fits = model.to(len(model.levels[0].word) - 1, work)
    if (fits_bytes := measure(fits)) > budget:
        raise too_small(budget, fits_bytes)
    large, large_bytes = model, None
    for _ in range(_TRIES):
        if fits_bytes >= _NEAR * budget or fits.size >= large.size - (large_bytes is not None):
            break
        if large_bytes is None:
            size = min(max(fits.size + budget // _FIRST_GUESS, 2 * fits.size * (len(fits.levels) > 1)), large.size)
        else:
            share = ((1 + _NEAR) / 2 * budget - fits_bytes) / (large_bytes - fits_bytes)
            size = fits.size + max(1, int(share * (large.size - fits.size)))
        tried = large.to(size, work)
        if (tried_bytes := measure(tried)) > budget:
            large, large_bytes = tried, tried_bytes
        else:
            fits, fits_bytes = tried, tried_bytes
    return fits
