"""The smoothers, by the name that `smoothing` takes."""

import pkgutil

from gradgram.estimate.smoother import Smoother
from gradgram.options.estimating import Smoothing

# Each is imported when it is asked for, so that the formulas start without loading learned smoothing.
SMOOTHERS: dict[Smoothing, str] = {
    "kneser-ney": "smoothers.kneser_ney:KneserNey",
    "add-k": "smoothers.add_k:AddK",
    "witten-bell": "smoothers.witten_bell:WittenBell",
    "absolute": "smoothers.absolute:AbsoluteDiscounting",
    "learned": "learned.smoothing:Learned",
}


def smoother_named(name: Smoothing) -> type[Smoother]:
    smoother: type[Smoother] = pkgutil.resolve_name(f"gradgram.estimate.{SMOOTHERS[name]}")
    return smoother
