"""What all the charts share: the colour code, and the way that data is handed over."""

import math
from typing import Any

import altair as alt
import numpy as np

from gradgram.runtime.arrays import Float64s

Chart = alt.Chart | alt.LayerChart

# From Okabe and Ito's palette for colour-blind readers. Dashes and shapes repeat what the colours say.
COLOURS = {"learned": "#0072b2", "counted": "#e69f00", "surprise": "#cc79a7", "failed": "#d55e00", "ink": "#1c2430"}
LEARNED, COUNTED, SURPRISE, FAILED, INK = COLOURS.values()
GREY, PAPER = "#8a93a0", "#f7f8fa"
SOLID, DASHED, DOTTED = [1, 0], [7, 5], [2, 3]
WIDTH = 400  # on a page, a chart takes the width that it is given
_COLUMNS = "containerSize()[0] > 1150 ? 5 : containerSize()[0] < 540 ? 1 : 2"  # of a legend with long labels


def rounded(value: float | None) -> float | None:
    """Short enough for a page. JSON has no NaN and no infinity."""
    return float(f"{value:.4g}") if value is not None and math.isfinite(value) else None


def plot(records: list[dict[str, Any]]) -> alt.Chart:
    return alt.Chart({"values": records})


def cells(steps: list[int], only: str, **fields: Float64s) -> alt.Chart:
    """A record for each cell of some arrays of (steps, rows, columns), of the rows for which `only` holds.

    A row travels as one list, which is a sixth of the size, and is spread out in the browser.
    """
    records = [
        {"step": steps[frame], "row": row}
        | {name: list(map(rounded, values[frame, row].tolist())) for name, values in fields.items()}
        for frame, row in np.ndindex(next(iter(fields.values())).shape[:2])
    ]
    chart = (
        plot(records).transform_filter(only).transform_calculate(column=f"sequence(datum.{next(iter(fields))}.length)")
    )
    return chart.transform_flatten(["column", *fields])


def lines(styles: dict[str, tuple[str, list[int]]]) -> dict[str, Any]:
    """The encodings that give each `series` its colour and its dashes, in one legend."""
    colours, dashes = zip(*styles.values(), strict=True)
    legend = alt.Legend(
        title=None,
        orient="bottom",
        columns=2 if max(map(len, styles)) < 16 else alt.ExprRef(_COLUMNS),
        symbolType="stroke",
        symbolSize=600,
        symbolStrokeWidth=3,
        labelLimit=320,
    )
    return {
        "color": alt.Color("series:N", scale=alt.Scale(domain=list(styles), range=list(colours)), legend=legend),
        "strokeDash": alt.StrokeDash(
            "series:N", scale=alt.Scale(domain=list(styles), range=list(dashes)), legend=legend
        ),
    }
