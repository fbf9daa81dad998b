"""Full-batch descent on the classes of cells.

With F the frequency of each pair and m the sum of F over a row, the loss is the sum of -F ln softmax(W), and its
gradient is m softmax(W) - F: the lesson's sum over pairs, however long the text is.
"""

from collections.abc import Iterator

import numpy as np

from gradgram.estimate.descent.cells import Cells
from gradgram.estimate.optimizers import adam
from gradgram.runtime.arrays import Float64s, Int64s
from gradgram.runtime.kernels import exp, inline, kernel

EPSILON = 1e-6  # Adam's, over N: it has to be far below the gradient of a context that is seen once
TRAIN, VALID, OBJECTIVE = range(3)  # columns of the losses; the objective counts the weight decay too
_WIDTH, _FREQUENCY, _TRAINED, _HELD, _MEMBERS = range(5)  # rows of the constants
_LOGIT, _GRADIENT, _MEAN, _SQUARE = range(4)  # rows of the state


@inline
def _evaluate(start: Int64s, shares: Float64s, constants: Float64s, state: Float64s) -> tuple[float, float]:
    """Fill in the gradient, and return the training and held-out losses."""
    train = valid = 0.0
    for row in range(len(shares)):
        low, high = np.uint64(start[row]), np.uint64(start[row + 1])
        top, total = -np.inf, 0.0
        for cell in range(low, high):
            top = max(top, state[_LOGIT, cell] if constants[_WIDTH, cell] else -np.inf)
        for cell in range(low, high):
            state[_GRADIENT, cell] = exp(min(state[_LOGIT, cell] - top, 0.0))
        for cell in range(low, high):
            total += constants[_WIDTH, cell] * state[_GRADIENT, cell]
        log_total, scale = top + np.log(total), shares[row] / total
        for cell in range(low, high):
            train += constants[_TRAINED, cell] * (log_total - state[_LOGIT, cell])
            valid += constants[_HELD, cell] * (log_total - state[_LOGIT, cell])
            state[_GRADIENT, cell] = scale * state[_GRADIENT, cell] - constants[_FREQUENCY, cell]
    return train, valid


@kernel
def _advance(
    start: Int64s,
    shares: Float64s,
    constants: Float64s,
    state: Float64s,
    knobs: tuple[float, float, float, float],
    first: int,
    losses: Float64s,
) -> int:
    """Take steps from `first` on, one for each row of `losses`, or stop at the target. Plain descent has no epsilon."""
    rate, decay, epsilon, target = knobs
    logits, gradient, mean, square = state[_LOGIT], state[_GRADIENT], state[_MEAN], state[_SQUARE]
    for index in range(len(losses)):
        step, penalty = first + index, 0.0
        if step and epsilon:
            for cell in range(len(logits)):
                push = gradient[cell] + decay * logits[cell]
                push, mean[cell], square[cell] = adam(push, mean[cell], square[cell], step, epsilon)
                logits[cell] -= rate * push
        elif step:
            for cell in range(len(logits)):
                logits[cell] -= rate * (gradient[cell] + decay * logits[cell])
        for cell in range(len(logits) if decay else 0):
            penalty += constants[_MEMBERS, cell] * logits[cell] * logits[cell]
        train, valid = _evaluate(start, shares, constants, state)
        losses[index, TRAIN], losses[index, VALID], losses[index, OBJECTIVE] = train, valid, train + decay / 2 * penalty
        if not target < train < np.inf:
            return index + 1
    return len(losses)


class Stepper:
    """Descent from some logits. It is at step -1 until it advances to step 0, which only evaluates them."""

    def __init__(
        self, cells: Cells, logits: Float64s, optimizer: str = "gd", rate: float = 0, decay: float = 0
    ) -> None:
        frequency = cells.count / cells.pairs
        self._cells, self._shares = cells, cells.totals / cells.pairs
        self._constants = np.stack([cells.width, frequency, frequency * cells.members, cells.held, cells.members])
        self._state = np.zeros((4, len(logits)))
        self._knobs = float(rate), float(decay), EPSILON / cells.pairs * (optimizer == "adam")
        self.logits, self.gradient = self._state[_LOGIT], self._state[_GRADIENT]
        self.logits[:] = logits
        self.step = -1

    def advance(self, to: int, target: float = -np.inf) -> Float64s:
        """The losses of each step up to `to`. It stops early at a training loss of `target`, or at overflow."""
        losses, knobs = np.empty((to - self.step, 3)), (*self._knobs, target)
        done = _advance(self._cells.start, self._shares, self._constants, self._state, knobs, self.step + 1, losses)
        self.step += done
        return losses[:done]

    def marks(self, last: int, most: int) -> Iterator[int]:
        """Steps to advance to, a fraction of a second apart, so that progress shows and Ctrl-C is heard."""
        stride = max(1, min(most, 20_000_000 // len(self.logits)))
        return iter([*range(stride, last, stride), last])


def log_softmax(cells: Cells, logits: Float64s) -> Float64s:
    shifted = logits - cells.spread(np.maximum.reduceat(np.where(cells.width > 0, logits, -np.inf), cells.start[:-1]))
    shifted = np.minimum(shifted, 0)
    logs: Float64s = shifted - cells.spread(np.log(np.add.reduceat(cells.width * np.exp(shifted), cells.start[:-1])))
    return logs


def gradient_error(cells: Cells, logits: Float64s, h: float = 1e-5) -> float:
    """The largest gap between the gradient and a central difference, over the row's share of the text.

    It tries the commonest and the rarest cells of some rows, from the commonest row to a rare one.
    """
    ranked, worst = np.argsort(-cells.totals, kind="stable")[: np.count_nonzero(cells.totals)], 0.0
    for row in np.unique(ranked[np.geomspace(1, len(ranked), 5).astype(int) - 1]):
        alone, at = cells.only(np.array([row]))
        exact = Stepper(alone, logits[at])
        exact.advance(0)
        for cell in {alone.count.argmax(), alone.count.argmin()}:
            nudge = h * (np.arange(len(at)) == cell)
            up, down = (Stepper(alone, logits[at] + sign * nudge).advance(0)[0, TRAIN] for sign in (1, -1))
            gap = abs((up - down) / (2 * h) - alone.width[cell] * exact.gradient[cell])
            worst = max(worst, float(gap * cells.pairs / cells.totals[row]))
    return worst


def rises(losses: Float64s) -> int:
    """On how many steps the objective rose by more than rounding."""
    with np.errstate(invalid="ignore"):
        return int(np.count_nonzero(~(np.diff(losses[:, OBJECTIVE]) <= 1e-12)))


def largest_steady_rate(cells: Cells, logits: Float64s, decay: float, steps: int) -> float:
    """The largest rate of plain descent, to two digits, at which no step raises the loss.

    A row's curvature is at most half its share plus the decay, and descent is steady below 2 over the curvature.
    So only the rows that a rate takes past that have to be tried.
    """
    curvature = cells.totals / cells.pairs / 2 + decay

    def rounded(rate: float) -> float:
        return float(f"{rate:.2g}")

    def steady(rate: float) -> bool:
        risky, at = cells.only(np.flatnonzero(rate * curvature >= 2))
        if not len(at):
            return True
        trial, last = Stepper(risky, logits[at], "gd", rate, decay), np.empty((0, 3))
        return not any(rises(last := np.vstack([last[-1:], trial.advance(mark)])) for mark in trial.marks(steps, 200))

    good = rounded(1.8 / curvature.max())
    for _ in range(12):  # a text that is certain at every token is steady at any rate
        if not steady(rounded(2 * good)):
            break
        good = rounded(2 * good)
    bad = 2 * good
    for _ in range(4):
        middle = rounded((good + bad) / 2)
        good, bad = (middle, bad) if steady(middle) else (good, middle)
    return good
