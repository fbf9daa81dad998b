"""The options of generating text."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from gradgram.options.declare import option, require


@dataclass(frozen=True)
class Sampling:
    """How text is drawn from a model."""

    prompt: str = option("", "The text that every sample starts with.", "TEXT")
    length: int | None = option(None, "The most new tokens in a sample: 1000, or 100 from a stream.")
    min_length: int = option(0, "A sample cannot end before this many new tokens.")
    temperature: float = option(1.0, "Below 1 is safer, above 1 wilder; 0 always takes the likeliest token.")
    top_k: int | None = option(None, "Draw only from this many of the likeliest tokens.")
    top_p: float = option(1.0, "Draw only from the likeliest tokens that together reach this probability.")
    seen_only: bool = option(False, "Draw only tokens that the longest known context lists; never back off.")
    stop: str | Iterable[str] = option((), "End a sample once it has this token.", "TOKEN")
    seed: int | None = option(None, "The same seed gives the same text.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "stop", (self.stop,) if isinstance(self.stop, str) else tuple(self.stop))
        require(all(isinstance(token, str) for token in self.stop), "stop", self.stop, "a token, or a list of tokens")
        require(self.length is None or 1 <= self.length <= 10**8, "length", self.length, "1 to 100,000,000")
        require(0 <= self.min_length <= (self.length or 10**8), "min_length", self.min_length, "0 up to `length`")
        require(0 <= self.temperature < math.inf, "temperature", self.temperature, "a finite number, 0 or more")
        require(self.top_k is None or self.top_k >= 1, "top_k", self.top_k, "1 or more")
        require(0 < self.top_p <= 1, "top_p", self.top_p, "more than 0 and at most 1")
        require(self.seed is None or self.seed >= 0, "seed", self.seed, "0 or more")
