"""The charts of losses: by step, by knob, by order, and by the probability of one token."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from gradgram.estimate.descent.run import Run
from gradgram.report.marks import (
    COUNTED,
    DASHED,
    DOTTED,
    FAILED,
    GREY,
    INK,
    LEARNED,
    SOLID,
    SURPRISE,
    Chart,
    lines,
    plot,
    rounded,
)
from gradgram.report.rows import spaced_steps
from gradgram.report.trials import Orders, Trials

_BLUES = ["#56b4e9", LEARNED, "#03304d"]
_HIGHEST = 10_000  # nats: no axis goes higher
_NATS = "nats per token"


def _step_axis(last: int) -> alt.X:
    ticks = [0, *(10**power for power in range(7) if 10**power < last / 2.5), last]
    scale = alt.Scale(type="symlog", domain=[0, max(last, 1)], nice=False)
    return alt.X("step:Q", scale=scale, axis=alt.Axis(values=ticks, format=",d", title="step (log scale)"))


def _loss_axis(losses: Sequence[float | None], ceiling: float) -> alt.Y:
    """A loss that explodes leaves the chart at `ceiling`, so that the others stay readable."""
    finite = [loss for loss in losses if loss is not None]
    domain = [max(min(finite) - 0.1, 0), min(max(finite), ceiling) + 0.1]
    return alt.Y("loss:Q", scale=alt.Scale(domain=domain, nice=True), axis=alt.Axis(title=_NATS, tickCount=5))


def _curve(run: Run, series: str, field: str, steps: Sequence[int] = ()) -> list[dict[str, Any]]:
    """Neighbouring steps are kept in pairs, so that a loss that zigzags is seen to."""
    last = len(run.history) - 1
    kept = {min(step + after, last) for step in spaced_steps(last, 150) for after in (0, 1)} | set(steps)
    losses = {at: min(getattr(run.history[at], field), 2 * _HIGHEST) for at in sorted(kept)}
    return [{"series": series, "step": at, "loss": rounded(loss)} for at, loss in losses.items()]


def loss(run: Run, steps: Sequence[int], step: alt.Parameter) -> Chart:
    styles, curves = {"training": (LEARNED, SOLID)}, _curve(run, "training", "train_loss", steps)
    levels = [
        ("blind guess, ln V", run.experiment.blind_loss, GREY, DOTTED),
        ("raw counts, training", run.train_floor, COUNTED, SOLID),
    ]
    if (counted := run.count_table.valid_loss) is not None:
        styles["held out"] = SURPRISE, DASHED
        curves += _curve(run, "held out", "valid_loss", steps)
        levels.append(("counts + 0.01, held out", counted, COUNTED, DASHED))
    rules = [{"series": f"{name}: {level:.3f}", "loss": rounded(level)} for name, level, _, _ in levels]
    styles |= {str(rule["series"]): level[2:] for rule, level in zip(rules, levels, strict=True)}
    x, style = _step_axis(len(run.history) - 1), lines(styles)
    y = _loss_axis([record["loss"] for record in [*curves, *rules]], _HIGHEST)
    now = plot(curves).transform_filter("datum.step == step")
    dots = now.transform_filter(f"datum.loss <= {_HIGHEST}").mark_circle(size=110, opacity=1, color=INK)
    return alt.LayerChart(
        layer=[
            plot(rules).mark_rule(strokeWidth=2).encode(y=y, **style),
            plot(curves).mark_line(strokeWidth=3, clip=True).encode(x=x, y=y, **style),
            now.mark_rule(color=INK).encode(x=x).add_params(step),
            dots.encode(x=x, y=y, tooltip=["series:N", "loss:Q"]),
        ],
        height=320,
    ).properties(title="Loss at each step")


def knob(trials: Trials, title: str) -> Chart:
    runs, styles = list(trials.runs.values()), {}
    for index, (label, run) in enumerate(trials.runs.items()):
        colour, dashes = [*_BLUES, GREY][index % 4], [SOLID, DASHED, DOTTED][index // 4 % 3]
        styles[label] = (FAILED, [4 + index, 2]) if run.diverged else (colour, dashes)
    ceiling = max(max(2 * run.experiment.blind_loss, run.history[0].train_loss) for run in runs)
    curves = [record for label, run in trials.runs.items() for record in _curve(run, label, "train_loss")]
    x, y = (
        _step_axis(max(len(run.history) for run in runs) - 1),
        _loss_axis([at["loss"] for at in curves], ceiling),
    )
    chart: alt.Chart = plot(curves).mark_line(strokeWidth=2.5, clip=True, strokeJoin="round")
    chart = chart.encode(x=x, y=y.axis(title="training loss", tickCount=5), **lines(styles))
    return chart.properties(title=title, height=230)


def orders(found: Orders, order: int) -> Chart:
    names = {"add-k": "count table, 0.01 added", "kneser-ney": "Kneser-Ney"}
    records: list[dict[str, Any]] = [
        {"series": names[kind], "order": n, "loss": rounded(value)}
        for n, losses in found.losses.items()
        for kind, value in losses.items()
    ]
    label = f"datum.value == {order} ? [datum.value, 'this model'] : datum.value"
    x = alt.X("order:O", axis=alt.Axis(labelAngle=0, labelExpr=label, title="order: tokens of memory, plus one"))
    style = lines({names["add-k"]: (COUNTED, SOLID), names["kneser-ney"]: (INK, DOTTED)})
    base = plot(records).encode(x=x, y=_loss_axis([record["loss"] for record in records], _HIGHEST))
    points = base.mark_circle(size=90, opacity=1).encode(color=style["color"], tooltip=["series:N", "loss:Q"])
    layers = [base.mark_line(strokeWidth=3).encode(**style), points]
    return alt.LayerChart(layer=layers, height=260).properties(title="Held-out loss against order")


def cost(title: str, formula: str, unit: str, colour: str, p: alt.Parameter) -> Chart:
    """A function of `datum.p`, the probability of the right token, with a dot at the chosen `p`."""
    x = alt.X("p:Q", scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(title="probability of the right token", tickCount=5))
    y = alt.Y("value:Q", axis=alt.Axis(title=unit, tickCount=5))
    grid = alt.Chart(alt.sequence(0.001, 1.001, 0.003, as_="p"))
    curve, dot = (
        chart.transform_calculate(value=formula).encode(x=x, y=y)
        for chart in (grid, plot([{}]).transform_calculate(p="p").add_params(p))
    )
    layers = [curve.mark_line(color=colour, strokeWidth=3), dot.mark_circle(size=180, opacity=1, color=INK)]
    return alt.LayerChart(layer=layers, height=220).properties(title=title)
