"""How a run, a model or a score shows itself in Jupyter."""

from collections.abc import Callable
from typing import Any

renderers: list[Callable[[Any], str | None]] = []  # the package adds the report's, which lies above these objects


def as_html(subject: Any) -> str | None:
    """None without the report extra, and Jupyter then shows the plain `repr`."""
    return renderers[-1](subject)
