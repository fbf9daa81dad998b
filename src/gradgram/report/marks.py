"""What all the charts share: the colour code, and the way that data is handed over."""

import math
from typing import Any, NamedTuple

import altair as alt

from gradgram.runtime.arrays import Float64s

Chart = alt.Chart | alt.LayerChart

# From Okabe and Ito's palette for colour-blind readers. Dashes and shapes repeat what the colours say.
COLOURS = {"learned": "#0072b2", "counted": "#e69f00", "surprise": "#cc79a7", "failed": "#d55e00", "ink": "#1c2430"}
LEARNED, COUNTED, SURPRISE, FAILED, INK = COLOURS.values()
GREEN, BROWN, GREY, PAPER = "#009e73", "#7a4b00", "#8a93a0", "#f7f8fa"
SOLID, DASHED, DOTTED = [1, 0], [7, 5], [2, 3]
WIDTH = 400  # on a page, a chart takes the width that it is given
_COLUMNS = "width > 1100 ? 5 : width && width < 475 ? 1 : 2"  # of a legend with long labels


class Stroke(NamedTuple):
    """Lines are drawn in order, widest first, so that one which follows another does not hide it."""

    colour: str
    dashes: list[int] = SOLID
    width: float = 3


def rounded(value: float | None, digits: int = 4) -> float | None:
    """Short enough for a page. JSON has no NaN and no infinity."""
    return float(f"{value:.{digits}g}") if value is not None and math.isfinite(value) else None


def plot(records: list[dict[str, Any]]) -> alt.Chart:
    return alt.Chart({"values": records})


def described(chart: alt.Chart, text: str) -> alt.Chart:
    """Give each mark its figures in words, by an expression. On a page, these are the marks that can be pointed at."""
    return chart.transform_calculate(figures=text).encode(description="figures:N", tooltip="figures:N")


def cells(values: Float64s) -> alt.Chart:
    """A record for each cell of a grid. If there is a grid for each step, `frame` chooses its `value`.

    A row travels as one list, which is far smaller, and is spread out in the browser.
    """
    by_step = values.reshape(-1, *values.shape[-2:]).transpose(1, 2, 0).tolist()
    records = [
        {"row": row, "series": [[rounded(value, 3) for value in series] for series in columns]}
        for row, columns in enumerate(by_step)
    ]
    chart = plot(records).transform_calculate(column="sequence(datum.series.length)")
    value = "datum.series[frame]" if values.ndim == 3 else "datum.series[0]"
    return chart.transform_flatten(["column", "series"]).transform_calculate(value=value)


def lines(strokes: dict[str, Stroke]) -> dict[str, Any]:
    """The encodings that give each `series` its stroke, in one legend."""
    columns = 2 if max(map(len, strokes)) < 16 else alt.ExprRef(_COLUMNS)
    legend = alt.Legend(
        title=None,
        orient="bottom",
        columns=columns,
        symbolType="stroke",
        symbolSize=700,
        symbolStrokeWidth=3,
        labelLimit=320,
    )
    colours = alt.Scale(domain=list(strokes), range=[stroke.colour for stroke in strokes.values()])
    dashes = alt.Scale(domain=list(strokes), range=[stroke.dashes for stroke in strokes.values()])
    widths = [{"test": {"field": "series", "equal": name}, "value": stroke.width} for name, stroke in strokes.items()]
    return {
        "color": alt.Color("series:N", scale=colours, legend=legend),
        "strokeDash": alt.StrokeDash("series:N", scale=dashes, legend=legend),
        "strokeWidth": {"condition": widths, "value": 3},
    }
