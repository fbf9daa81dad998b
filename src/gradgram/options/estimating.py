"""The options of counting and of gradient descent."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, Self

from gradgram.errors import GradgramError
from gradgram.options.declare import option, require, require_choice

MAX_ORDER = 32
_ORDER = "Tokens in an n-gram: the context and the one predicted."

DESCENT_OPTIONS = ("optimizer", "lr", "steps", "init_scale", "weight_decay")

Optimizer = Literal["adam", "gd"]
Smoothing = Literal["kneser-ney", "add-k", "witten-bell", "absolute", "learned"]


def require_order(order: int) -> None:
    require(1 <= order <= MAX_ORDER, "order", order, f"a whole number from 1 to {MAX_ORDER}")


@dataclass(frozen=True)
class Counting:
    """How counts become probabilities."""

    order: int = option(3, _ORDER)
    smoothing: Smoothing = option("kneser-ney", "How unseen n-grams get their share.")
    k: float = option(0.01, "What add-k adds to every cell.")
    prune: str | int | Iterable[int] = option(
        "0", "Drop n-grams seen at most this often: one number for each order, and the last repeats.", "0,0,1"
    )

    def __post_init__(self) -> None:
        if not isinstance(self.prune, str | int):
            object.__setattr__(self, "prune", list(self.prune))
        require_order(self.order)
        require_choice("smoothing", self.smoothing, Smoothing)
        require(0 <= self.k < 1e100, "k", self.k, "a finite number, 0 or more")
        if self.k != Counting.k and self.smoothing != "add-k":
            raise GradgramError("Only add-k smoothing uses `k`. Add `smoothing='add-k'`.")
        rising = all(a <= b for a, b in pairwise(self.thresholds))
        require(rising, "prune", self.prune, "numbers that never fall, such as 0,0,1")

    @property
    def thresholds(self) -> list[int]:
        """The pruning threshold of each order."""
        given = (
            str(self.prune).replace(",", " ").split() if isinstance(self.prune, str | int) else [*map(str, self.prune)]
        )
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
    plain: bool = option(False, "Keep the table, even if a better model can be learned. Any descent option implies it.")

    def __post_init__(self) -> None:
        require_order(self.order)
        require_choice("optimizer", self.optimizer, Optimizer)
        require(self.lr is None or 0 < self.lr < math.inf, "lr", self.lr, "a finite number above 0")
        require(self.steps is None or 0 <= self.steps <= 10**6, "steps", self.steps, "0 to 1,000,000")
        require(0 <= self.init_scale <= 1000, "init_scale", self.init_scale, "0 to 1000")
        require(0 <= self.weight_decay < math.inf, "weight_decay", self.weight_decay, "a finite number, 0 or more")
        require(self.seed >= 0, "seed", self.seed, "0 or more")

    def changed(self, **changes: Any) -> Self:
        """To name any option of the descent itself is to ask for its table. None restores `lr` and `steps`."""
        changes = {name: value for name, value in changes.items() if value is not None or name in ("lr", "steps")}
        if any(changes.get(name) is not None for name in DESCENT_OPTIONS):
            changes["plain"] = True
        return replace(self, **changes)
