"""What went wrong in a descent, if anything did, with the cure."""

import math

from gradgram.estimate.descent.descend import FAR, Trajectory, default_rate
from gradgram.estimate.descent.steps import TRAIN, rises


def working_rate(path: Trajectory) -> float:
    return default_rate(path.layout.cells, path.start, path.options)


def divergence(path: Trajectory) -> str:
    first, last = path.losses[[0, -1], TRAIN]
    end = f"{last:.4g}" if math.isfinite(last) else "infinity"
    return f"At rate {path.lr:g} the loss diverged, from {first:.3f} to {end}. Use `lr={working_rate(path):g}`."


def _stalled(path: Trajectory) -> bool:
    """Whether the rate that was asked for, and not weight decay, kept the loss from its floor."""
    short = path.stopped == "plateau" and path.losses[-1, TRAIN] > path.floor + FAR
    return bool(short and not path.options.weight_decay and path.lr != working_rate(path))


def warnings(path: Trajectory) -> list[str]:
    found, first, blind = [], path.losses[0, TRAIN], math.log(path.layout.cells.size)
    if first > blind + FAR:
        found.append(
            f"The loss starts at {first:.3f}, far above ln V = {blind:.3f}: the table is confidently wrong. "
            "Use `init_scale=0.1` or 0."
        )
    if path.gradient_error > 1e-5 * max(1, first):
        found.append(f"The gradient is {path.gradient_error:.1g} away from its estimate. Do not trust this run.")
    if path.diverged:
        found.append(divergence(path))
    elif path.options.optimizer == "gd" and rises(path.losses):
        found.append(
            f"At rate {path.lr:g} the loss rose on {rises(path.losses):,} of {path.steps:,} steps. "
            f"With `lr={working_rate(path):g}` it only falls."
        )
    elif _stalled(path):
        found.append(f"At rate {path.lr:g} the loss stalled far above its floor. Use `lr={working_rate(path):g}`.")
    return found
