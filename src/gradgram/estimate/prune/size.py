"""Find the most n-grams that fit in a file of a given size, by trying: compression cannot be foretold."""

from collections.abc import Callable

from gradgram.errors import GradgramError
from gradgram.estimate.prune.shrink import Shrinking
from gradgram.runtime.workspace import Workspace

_NEAR = 0.995  # a file that fills this share of the budget is good enough
_TRIES = 12


def fitted(
    model: Shrinking, budget: int, guess: int, measure: Callable[[Shrinking], int], work: Workspace
) -> Shrinking:
    """`measure` gives the bytes of a model's file, and `guess` is a number of n-grams that is probably too many.

    Each try is pruned from the smallest that was too large. Its size is interpolated from that and the best that fits.
    """
    fits = model.to(len(model.levels[0].word) - 1, work)
    if (fits_bytes := measure(fits)) > budget:
        raise GradgramError(
            f"No model fits in {budget:,} bytes: the vocabulary alone takes {fits_bytes:,}. "
            f"Give a `size` of {fits_bytes} or more, or a shorter `vocab`."
        )
    large, large_bytes = model, 0  # 0 until a try is too large
    for _ in range(_TRIES):
        if fits.size == model.size or (large_bytes and (fits_bytes >= _NEAR * budget or fits.size + 1 == large.size)):
            break
        if large_bytes:
            share = ((1 + _NEAR) / 2 * budget - fits_bytes) / (large_bytes - fits_bytes)
            size = fits.size + max(1, int(share * (large.size - fits.size)))
        else:
            size, guess = fits.size + guess + 1, 2 * guess
        tried = large.to(size, work)
        if (tried_bytes := measure(tried)) > budget:
            large, large_bytes = tried, tried_bytes
        else:
            fits, fits_bytes = tried, tried_bytes
    return fits
