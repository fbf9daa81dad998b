"""The options that say how far a model is pruned."""

import math
from dataclasses import dataclass

from gradgram.errors import GradgramError
from gradgram.options.declare import option, require
from gradgram.options.sizes import bytes_in


@dataclass(frozen=True)
class Budget:
    ngrams: int | None = option(None, "Keep this many n-grams, of all orders together.", "N")
    size: str | int | None = option(None, "Keep what fits in a file of this size, in the output's format.", "50M")
    threshold: float | None = option(None, "Keep as many n-grams as SRILM's -prune does at this threshold.", "1e-7")

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.ngrams, self.size, self.threshold)) != 1:
            raise GradgramError("Pruning takes one budget. Give `ngrams`, `size` or `threshold`.")
        require(self.size is None or bytes_in(self.size) > 0, "size", self.size, "bytes, or a size such as 50M")
        sound = self.threshold is None or 0 <= self.threshold < math.inf
        require(sound, "threshold", self.threshold, "a number from 0 up, such as 1e-7")
