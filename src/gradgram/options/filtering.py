"""The options that say which documents `filter` keeps."""

from dataclasses import dataclass

from gradgram.errors import GradgramError
from gradgram.options.declare import option, require


@dataclass(frozen=True)
class Filtering:
    """Which documents to keep. A suspect one is past `max_unknown` or `max_repeated`, and ranks after all others."""

    keep: float | None = option(None, "Keep this share of the documents: the best ones.", "0.33")
    max_perplexity: float | None = option(None, "Keep every document at or under this perplexity.", "X")
    max_unknown: float = option(0.25, "A document with a larger share of unknown tokens is suspect.", "SHARE")
    max_repeated: float = option(0.3, "A document that repeats a larger share of itself is suspect.", "SHARE")

    def __post_init__(self) -> None:
        if (self.keep is None) == (self.max_perplexity is None):
            raise GradgramError("Say which documents to keep with one of `keep` and `max_perplexity`.")
        require(self.keep is None or 0 < self.keep <= 1, "keep", self.keep, "a share above 0 and up to 1, such as 0.33")
        require(self.max_perplexity is None or self.max_perplexity > 0, "max_perplexity", self.max_perplexity, "over 0")
        require(0 <= self.max_unknown <= 1, "max_unknown", self.max_unknown, "a share from 0 to 1")
        require(0 <= self.max_repeated <= 1, "max_repeated", self.max_repeated, "a share from 0 to 1")
