"""The charts of a table: its heat maps, and the close-up of one row.

Their data holds only indices. The tokens are looked up in parameters, so none is ever a key, a field or part of an
expression, where Vega would read `if` or `__proto__` as code.
"""

from typing import Any

import altair as alt
import numpy as np

from gradgram.report.marks import COUNTED, GREY, INK, LEARNED, PAPER, Chart, cells, plot
from gradgram.report.rows import ShownRows
from gradgram.runtime.arrays import Float64s

_NOW, _HERE = "datum.step == step", "datum.step == step && datum.row == context"


def labels(rows: ShownRows) -> list[alt.Parameter]:
    """The parameters that each of these charts needs, besides `step` and `context`."""
    names = {"contexts": rows.names, "common": rows.common.names[0], "likely": rows.likely.names}
    return [alt.param(name=name, value=value) for name, value in names.items()]


def _axis(names: str, title: str | None, **style: Any) -> alt.Axis:
    plain: dict[str, Any] = {
        "ticks": False,
        "domain": False,
        "labelPadding": 5,
        "labelLimit": 105,
        "labelOverlap": False,
    }
    return alt.Axis(labelExpr=f"{names}[datum.value]", title=title, **plain | style)


def _across(names: str, orient: str, title: str | None) -> alt.Axis:
    """Labels stand on end, bar single characters, and their type shrinks to fit."""
    long = f"length({names}[datum.value]) > 1"
    align, baseline = ("left", "bottom") if orient == "top" else ("right", "top")
    return _axis(
        names,
        title,
        orient=orient,
        labelFontSize=alt.ExprRef(f"clamp(width / length({names}), 9, 14)"),
        labelAngle=alt.ExprRef(f"{long} ? -90 : 0"),
        labelAlign=alt.ExprRef(f"{long} ? '{align}' : 'center'"),
        labelBaseline=alt.ExprRef(f"{long} ? 'middle' : '{baseline}'"),
    )


def shades(colour: str) -> alt.Scale:
    """The square root keeps small probabilities visible."""
    return alt.Scale(type="sqrt", domain=[0, 1], range=[PAPER, colour], interpolate="lab")


def either_way(values: Float64s) -> alt.Scale:
    reach = float(f"{np.abs(np.nan_to_num(values)).max():.2g}") or 1.0
    return alt.Scale(type="sqrt", domain=[-reach, 0, reach], range=[COUNTED, PAPER, LEARNED], interpolate="lab")


def heat_map(rows: ShownRows, title: str, values: Float64s, scale: alt.Scale) -> Chart:
    """`values` has a grid for each step, or one for them all."""
    size, ticks = len(rows.contexts), [0, 0.1, 0.5, 1] if scale["domain"][0] == 0 else scale["domain"]
    x = alt.X("column:O", axis=_across("common", "top", "next token"))
    y = alt.Y("row:O", scale=alt.Scale(domain=list(range(size))), axis=_axis("contexts", "context", labelFontSize=13))
    legend = alt.Legend(title=None, orient="bottom", gradientThickness=10, values=ticks, format="~g")
    grid = (
        (cells(rows.steps, _NOW, value=values) if values.ndim == 3 else cells([0], "true", value=values[None]))
        .transform_calculate(after="contexts[datum.row]", next="common[datum.column]")
        .mark_rect(aria=False, cursor="pointer", stroke="white", strokeWidth=0.5)
        .encode(x=x, y=y, fill=alt.Fill("value:Q", scale=scale, legend=legend))
        .encode(tooltip=["after:N", "next:N", alt.Tooltip("value:Q", format=".3~g")])
    )
    frame = plot([{}]).transform_calculate(row="context").mark_rect(filled=False, stroke=INK, strokeWidth=1.5)
    height = size * (15 if size > 24 else 18)
    return alt.LayerChart(layer=[grid, frame.encode(y=y)], height=height).properties(title=title)


def _close_up(rows: ShownRows, **fields: Float64s) -> alt.Chart:
    chart = cells(rows.steps, _HERE, **fields).transform_calculate(next="likely[context][datum.column]")
    tooltip = [alt.Tooltip("next:N"), *(alt.Tooltip(f"{name}:Q", format=".3~g") for name in fields)]
    y = alt.Y("column:O", axis=_axis("likely[context]", None, labelPadding=10, minExtent=70))
    return chart.encode(y=y, tooltip=tooltip).properties(height=24 * len(rows.likely.names[0]))


def row(rows: ShownRows) -> Chart:
    learned, counted = rows.likely.learned, rows.likely.counted
    fields = {"model": learned} | ({} if counted is None else {"counted": np.broadcast_to(counted, learned.shape)})
    base, axis = _close_up(rows, **fields), alt.Axis(title="probability", tickCount=5)
    layers = [base.mark_bar(color=LEARNED).encode(x=alt.X("model:Q", axis=axis))]
    if counted is not None:
        ticks = base.mark_point(shape="diamond", size=170, fill=COUNTED, stroke="white", strokeWidth=1, opacity=1)
        layers.append(ticks.encode(x=alt.X("counted:Q", axis=axis)))
    title = "Its likeliest tokens" if counted is None else "Learned (bars), counted (diamonds)"
    return alt.LayerChart(layer=layers).properties(title=title)


def gradient(rows: ShownRows, values: Float64s) -> Chart:
    """The axis follows the gradient down, since it ends many powers of ten below where it starts."""
    x = alt.X("gradient:Q", axis=alt.Axis(title="gradient (the axis rescales)", tickCount=4, format=".2~g"))
    colour = alt.condition("datum.gradient > 0", alt.value(LEARNED), alt.value(COUNTED))
    bars: alt.Chart = _close_up(rows, gradient=values).mark_bar().encode(x=x, color=colour)
    return bars.properties(title="Gradient of each logit")


def frequency(rows: ShownRows, title: str) -> Chart:
    x = alt.X("row:O", axis=_across("contexts", "bottom", None), scale=alt.Scale(paddingInner=0.15))
    base = (
        plot([{"row": index, "seen": seen} for index, seen in enumerate(rows.seen)])
        .transform_calculate(after="contexts[datum.row]")
        .encode(x=x, tooltip=["after:N", alt.Tooltip("seen:Q", format=",")])
    )
    bars = base.mark_bar(cursor="pointer").encode(
        y=alt.Y("seen:Q", axis=alt.Axis(title="times seen", tickCount=3, tickMinStep=1, format=",d")),
        color=alt.condition("datum.row == context", alt.value(INK), alt.value(GREY)),
    )
    targets = base.mark_rect(opacity=0, cursor="pointer", aria=False)  # a short bar is hard to click
    return alt.LayerChart(layer=[targets, bars], height=110).properties(title=title)
