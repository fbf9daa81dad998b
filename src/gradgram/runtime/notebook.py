"""How a run, a model or a score shows itself in Jupyter. This is the one import that runs against the layers."""

from typing import Any


def as_html(subject: Any) -> str | None:
    """None without the report extra, and Jupyter then shows the plain `repr`."""
    from gradgram.report.card import card

    return card(subject)
