"""N-gram language models, learned by gradient descent or counted.

`count` and `train` make a model from text, and `load` opens a saved one. A `Model` scores, predicts and samples.
"""

import importlib
from typing import TYPE_CHECKING, Any

from gradgram.runtime import notebook

if TYPE_CHECKING:
    from gradgram.errors import GradgramError as GradgramError
    from gradgram.estimate.counted import count as count
    from gradgram.estimate.descent.run import Run as Run
    from gradgram.estimate.descent.train import train as train
    from gradgram.estimate.mix import mix as mix
    from gradgram.estimate.prune.pruned import prune as prune
    from gradgram.model.filter import Filtered as Filtered
    from gradgram.model.filter import filter as filter
    from gradgram.model.model import Model as Model
    from gradgram.model.model import load as load
    from gradgram.model.score import Score as Score
    from gradgram.report import charts as charts
    from gradgram.report import write_page as write_page
    from gradgram.text.corpus import Corpus as Corpus
    from gradgram.text.corpus import read as read

__version__ = "0.2.0"

# Each name is imported when it is first used, so that `gradgram --help` does not wait for Numba.
_HOMES = {
    "Corpus": "text.corpus",
    "Filtered": "model.filter",
    "GradgramError": "errors",
    "Model": "model.model",
    "Run": "estimate.descent.run",
    "Score": "model.score",
    "charts": "report",
    "count": "estimate.counted",
    "filter": "model.filter",
    "load": "model.model",
    "mix": "estimate.mix",
    "prune": "estimate.prune.pruned",
    "read": "text.corpus",
    "train": "estimate.descent.train",
    "write_page": "report",
}
__all__ = list(_HOMES)

notebook.renderers.append(lambda subject: importlib.import_module("gradgram.report.card").card(subject))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gradgram' has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(f"gradgram.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return [*_HOMES, "__all__", "__version__"]
