"""The charts of a table: its heat maps, and the close-up of one row.

Their data holds only indices. The tokens are looked up in the parameters `contexts`, `columns` and `closeUp`, so none
is ever a key, a field or part of an expression, where Vega would read `if` or `__proto__` as code.
"""

from typing import Any

import altair as alt
import numpy as np

from gradgram.report.marks import COUNTED, GREY, INK, LEARNED, PAPER, WIDTH, Chart, cells, described, plot
from gradgram.report.rows import LIKELY, Grid
from gradgram.runtime.arrays import Float64s

_LABEL_WIDTH = 110  # pixels, after which a label is cut short
_PLAIN: dict[str, Any] = {"title": None, "ticks": False, "domain": False, "labelOverlap": False}
_SEEN = "'“' + contexts[datum.row] + '” is seen ' + format(datum.seen, ',') + ' times'"


def _across(names: str, labels: list[str], orient: str) -> alt.Axis:
    """`labels` are the parameter `names`. Where they are crowded they stand on end, and their type shrinks to fit."""
    long = f"length({names}[datum.value]) > 1 && width < {10 * len(labels) * max(map(len, labels))}"
    align, baseline = ("left", "bottom") if orient == "top" else ("right", "top")
    style: dict[str, Any] = {
        "orient": orient,
        "labelFontSize": alt.ExprRef(f"clamp((width || {WIDTH}) / length({names}), 8, 14)"),
        "labelAngle": alt.ExprRef(f"{long} ? -90 : 0"),
        "labelAlign": alt.ExprRef(f"{long} ? '{align}' : 'center'"),
        "labelBaseline": alt.ExprRef(f"{long} ? 'middle' : '{baseline}'"),
    }
    return alt.Axis(labelExpr=f"{names}[datum.value]", labelPadding=5, labelLimit=_LABEL_WIDTH, **_PLAIN, **style)


def _contexts(grid: Grid) -> alt.Chart:
    records = [{"row": index, "seen": seen} for index, seen in enumerate(grid.seen)]
    return plot(records).transform_calculate(name="contexts[datum.row]")


def shades(colour: str) -> alt.Scale:
    """The square root keeps small probabilities visible."""
    return alt.Scale(type="sqrt", domain=[0, 1], range=[PAPER, colour], interpolate="lab")


def either_way(values: Float64s) -> alt.Scale:
    reach = float(f"{np.abs(np.nan_to_num(values)).max():.2g}") or 1.0
    return alt.Scale(type="sqrt", domain=[-reach, 0, reach], range=[COUNTED, PAPER, LEARNED], interpolate="lab")


def heat_map(grid: Grid, title: str, values: Float64s, scale: alt.Scale) -> Chart:
    """`values` has a grid for each step, or one for them all."""
    size, ticks = len(grid.contexts), [0, 0.1, 0.5, 1] if scale["domain"][0] == 0 else scale["domain"]
    x = alt.X("column:O", axis=_across("columns", grid.columns, "top"))
    y = alt.Y("row:O", scale=alt.Scale(domain=list(range(size))), axis=None)
    legend = alt.Legend(title=None, orient="bottom", gradientThickness=10, values=ticks, format="~g")
    names = _contexts(grid).mark_text(x=-5, align="right", fontSize=13, limit=_LABEL_WIDTH)  # an axis takes no clicks
    squares = cells(values).mark_rect(stroke="white", strokeWidth=0.5)
    frame = plot([{}]).transform_calculate(row="context").transform_filter(f"inrange(context, [0, {size - 1}])")
    layers = [
        described(names.encode(y=y, text="name:N"), _SEEN),
        described(
            squares.encode(x=x, y=y, fill=alt.Fill("value:Q", scale=scale, legend=legend)),
            "'“' + columns[datum.column] + '” after “' + contexts[datum.row] + '”: ' + format(datum.value, '.3~g')",
        ),
        frame.mark_rect(filled=False, stroke=INK, strokeWidth=1.5, aria=False).encode(y=y),
    ]
    return alt.LayerChart(layer=layers, height=size * (15 if size > 24 else 18)).properties(title=title)


def _close_up() -> alt.Chart:
    """A record for each token of `closeUp`, with the probability that the model and the counts give it."""
    axis = alt.Axis(labelExpr="closeUp.tokens[datum.value]", labelPadding=12, labelLimit=_LABEL_WIDTH, **_PLAIN)
    axis.minExtent = 80
    return (
        plot([{"column": column} for column in range(LIKELY)])
        .transform_filter("datum.column < length(closeUp.tokens)")
        .transform_calculate(
            model="closeUp.learned[datum.column][closeUp.counts ? frame : 0]",
            counted="closeUp.seen ? closeUp.counts[datum.column] / closeUp.seen : 0",
        )
        .encode(y=alt.Y("column:O", axis=axis))
    )


def _bands(base: alt.Chart, figures: str) -> alt.Chart:
    """An unseen band across each bar, since a short bar is hard to point at."""
    return described(base.mark_rect(fillOpacity=0), f"'“' + closeUp.tokens[datum.column] + '”: ' + {figures}")


def row() -> Chart:
    """All other tokens are left out: together they often have far more than any one, and would squash these."""
    base, axis = _close_up(), alt.Axis(title="probability", tickCount=4)
    counts = "' (' + format(closeUp.counts[datum.column], ',') + ' of ' + format(closeUp.seen, ',') + ')'"
    counted = f"(closeUp.seen ? '\\ncounted ' + format(datum.counted, '.3~g') + {counts} : '')"
    shown = alt.ExprRef("closeUp.seen ? 1 : 0")
    diamonds = base.mark_point(shape="diamond", size=170, fill=COUNTED, stroke="white", opacity=shown, aria=False)
    figures = base.mark_text(x="width", dx=12, align="left", fontSize=14, color=LEARNED, aria=False)
    layers = [
        base.mark_bar(color=LEARNED, aria=False).encode(x=alt.X("model:Q", axis=axis)),
        diamonds.encode(x=alt.X("counted:Q", axis=axis)),
        figures.encode(text=alt.Text("model:Q", format=".3f")),
        _bands(base, f"'probability ' + format(datum.model, '.3~g') + {counted}"),
    ]
    title = alt.ExprRef("closeUp.seen ? 'Learned (bars), counted (◆)' : 'Its likeliest tokens'")
    return alt.LayerChart(layer=layers, height=24 * LIKELY).properties(title=alt.Title(title))


def gradient(pairs: int) -> Chart:
    """The axis follows the gradient down, since it ends many powers of ten below where it starts."""
    base = _close_up().transform_calculate(gradient=f"closeUp.seen / {pairs} * (datum.model - datum.counted)")
    x = alt.X("gradient:Q", axis=alt.Axis(title="gradient (the axis rescales)", tickCount=3, format=".2~g"))
    colour = alt.condition("datum.gradient > 0", alt.value(LEARNED), alt.value(COUNTED))
    bars = base.mark_bar(aria=False).encode(x=x, color=colour)
    layers = [bars, _bands(base, "'gradient ' + format(datum.gradient, '.2~g')")]
    return alt.LayerChart(layer=layers, height=24 * LIKELY).properties(title="Gradient of each logit")


def frequency(grid: Grid, title: str) -> Chart:
    x = alt.X("row:O", axis=_across("contexts", grid.names, "bottom"), scale=alt.Scale(paddingInner=0.15))
    base = _contexts(grid).encode(x=x)
    bars = base.mark_bar(aria=False).encode(
        y=alt.Y("seen:Q", axis=alt.Axis(title="times seen", tickCount=3, tickMinStep=1, format=",d")),
        color=alt.condition("datum.row == context", alt.value(INK), alt.value(GREY)),
    )
    bands = described(base.mark_rect(fillOpacity=0), _SEEN)
    return alt.LayerChart(layer=[bars, bands], height=110).properties(title=title)
