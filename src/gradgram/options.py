"""Every option, with its default, its help and its check, declared once for Python and the command line."""

import codecs
import dataclasses
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, get_args

from gradgram.errors import GradgramError

MAX_ORDER = 32
MIN_MEMORY = 300 << 20  # Python, NumPy and Numba's compiler take most of this
_ORDER = "Tokens in an n-gram: the context and the one predicted."

Unit = Literal["line", "sentence", "stream"]
Optimizer = Literal["adam", "gd"]
Smoothing = Literal["kneser-ney", "add-k", "learned"]


def option(default: Any, description: str, metavar: str | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"help": description, "metavar": metavar})


def require(holds: bool, name: str, value: object, expected: str) -> None:
    if not holds:
        raise GradgramError(f"--{name} cannot be {value!r}. Give {expected}.")


def require_choice(name: str, value: str, choices: Any) -> None:
    require(value in get_args(choices), name, value, "one of " + ", ".join(get_args(choices)))


def require_order(order: int) -> None:
    require(1 <= order <= MAX_ORDER, "order", order, f"a whole number from 1 to {MAX_ORDER}")


@dataclass(frozen=True)
class Reading:
    """How files become tokens. A model keeps these rules, bar the encoding, for all the text it is given later."""

    tokens: str = option("word", "word, space, char, or a Hugging Face tokenizer's .json file.", "KIND")
    unit: Unit = option("line", "What one sequence is.")
    lowercase: bool = option(False, "Lower the case of all text.")
    min_count: int = option(1, "Tokens seen fewer times become <unk>.")
    max_vocab: int | None = option(None, "Keep this many of the commonest tokens; the rest become <unk>.")
    closed_vocab: bool = option(False, "No <unk>: a token outside the training and held-out text has probability 0.")
    field: str = option("text", "The field to read from JSONL and Parquet records.", "NAME")
    encoding: str = option("utf-8", "The encoding of the text files.", "NAME")

    def __post_init__(self) -> None:
        object.__setattr__(self, "tokens", os.fspath(self.tokens))
        known = self.tokens in ("word", "space", "char") or self.subwords
        require(known, "tokens", self.tokens, "word, space, char, or a tokenizer's .json file")
        require_choice("unit", self.unit, Unit)
        require(isinstance(self.field, str), "field", self.field, "a field's name")
        require(self.min_count >= 1, "min-count", self.min_count, "1 or more")
        require(self.max_vocab is None or self.max_vocab >= 1, "max-vocab", self.max_vocab, "1 or more")
        if self.closed_vocab and self.limits_vocabulary:
            raise GradgramError("--min-count and --max-vocab need the <unk> that --closed-vocab removes. Drop one.")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            require(False, "encoding", self.encoding, "a name such as utf-8, utf-16 or cp1252")

    @property
    def subwords(self) -> bool:
        return self.tokens.lower().endswith(".json")

    @property
    def stream(self) -> bool:
        return self.unit == "stream"

    @property
    def limits_vocabulary(self) -> bool:
        return self.min_count > 1 or self.max_vocab is not None


@dataclass(frozen=True)
class Counting:
    """How counts become probabilities."""

    order: int = option(3, _ORDER)
    smoothing: Smoothing = option("kneser-ney", "How unseen n-grams get their share.")
    k: float = option(0.01, "What add-k adds to every cell.")
    prune: str | Sequence[int] = option(
        "0", "Drop n-grams seen at most this often: one number for each order, and the last repeats.", "0,0,1"
    )

    def __post_init__(self) -> None:
        require_order(self.order)
        require_choice("smoothing", self.smoothing, Smoothing)
        require(0 <= self.k < 1e100, "k", self.k, "a finite number, 0 or more")
        rising = all(a <= b for a, b in pairwise(self.thresholds))
        require(rising, "prune", self.prune, "numbers that never fall, such as 0,0,1")

    @property
    def thresholds(self) -> list[int]:
        """The pruning threshold of each order."""
        given = self.prune.replace(",", " ").split() if isinstance(self.prune, str) else list(map(str, self.prune))
        sound = 0 < len(given) <= self.order and all(part.isdecimal() for part in given)
        require(sound, "prune", self.prune, f"up to {self.order} whole numbers, such as 0,1")
        return [int(part) for part in given + given[-1:] * (self.order - len(given))]


@dataclass(frozen=True)
class Descent:
    """How a table is learned."""

    order: int = option(2, _ORDER)
    optimizer: Optimizer = option("adam", "Adam, or the lesson's plain gradient descent.")
    lr: float | None = option(None, "The learning rate: 0.1 for adam; for gd, the largest that never raises the loss.")
    steps: int | None = option(None, "By default, until the loss is near its floor or stops improving; at most 10,000.")
    init_scale: float = option(0.0, "The spread of the random starting logits; the default, 0, starts them equal.")
    weight_decay: float = option(0.0, "This times each logit joins its gradient; 0 by default.")
    seed: int = option(0, "It chooses the held-out tenth and the random start.")

    def __post_init__(self) -> None:
        require_order(self.order)
        require_choice("optimizer", self.optimizer, Optimizer)
        require(self.lr is None or 0 < self.lr < math.inf, "lr", self.lr, "a finite number above 0")
        require(self.steps is None or 0 <= self.steps <= 10**6, "steps", self.steps, "0 to 1,000,000")
        require(0 <= self.init_scale <= 1000, "init-scale", self.init_scale, "0 to 1000")
        require(0 <= self.weight_decay < math.inf, "weight-decay", self.weight_decay, "a finite number, 0 or more")
        require(self.seed >= 0, "seed", self.seed, "0 or more")


@dataclass(frozen=True)
class Sampling:
    """How text is drawn from a model."""

    prompt: str = option("", "The text that every sample starts with.", "TEXT")
    length: int | None = option(None, "The most new tokens in a sample: 1000, or 100 from a stream.")
    min_length: int = option(0, "A sample cannot end before this many new tokens.")
    temperature: float = option(1.0, "Below 1 is safer, above 1 wilder; 0 always takes the likeliest token.")
    top_k: int | None = option(None, "Draw only from this many of the likeliest tokens.")
    top_p: float = option(1.0, "Draw only from the likeliest tokens that together reach this probability.")
    seed: int | None = option(None, "The same seed gives the same text.")

    def __post_init__(self) -> None:
        require(self.length is None or 1 <= self.length <= 10**8, "length", self.length, "1 to 100,000,000")
        require(0 <= self.min_length <= (self.length or 10**8), "min-length", self.min_length, "0 up to --length")
        require(0 <= self.temperature < math.inf, "temperature", self.temperature, "a finite number, 0 or more")
        require(self.top_k is None or self.top_k >= 1, "top-k", self.top_k, "1 or more")
        require(0 < self.top_p <= 1, "top-p", self.top_p, "more than 0 and at most 1")
        require(self.seed is None or self.seed >= 0, "seed", self.seed, "0 or more")


@dataclass(frozen=True)
class Resources:
    """What a job may use."""

    threads: int | None = option(None, "Threads to use; by default, one for each core.")
    memory: str | int | None = option(None, "The most memory to use; by default, half of what is free.", "2G")
    work_dir: str | os.PathLike[str] | None = option(
        None, "Where to spill what does not fit in memory. A cluster's workers must share it.", "FOLDER"
    )
    scheduler: Any = option(None, "The address of a Dask scheduler to run on.", "ADDRESS")

    def __post_init__(self) -> None:
        require(self.threads is None or 1 <= self.threads <= 1024, "threads", self.threads, "1 to 1024")
        require(self.memory is None or self.cap >= MIN_MEMORY, "memory", self.memory, "300M or more, such as 2G")
        if self.scheduler is not None and self.work_dir is None:
            raise GradgramError("A cluster needs a folder that all its workers share. Name it with --work-dir.")

    @property
    def cap(self) -> int:
        """`memory` in bytes; 0 if it is not a size."""
        size = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])I?)?B?", str(self.memory).strip().upper())
        return int(float(size[1]) * 1024 ** " KMGT".index(size[2] or " ")) if size else 0


def take(kind: type, options: dict[str, Any]) -> dict[str, Any]:
    """Remove from `options`, and return, those that the dataclass `kind` declares."""
    return {field.name: options.pop(field.name) for field in dataclasses.fields(kind) if field.name in options}
