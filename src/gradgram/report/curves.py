"""The charts of losses: by step, by knob, by order, by model, and by the probability of one token."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np

from gradgram.estimate.descent.run import Run
from gradgram.report.marks import (
    BROWN,
    COUNTED,
    DASHED,
    DOTTED,
    FAILED,
    GREEN,
    GREY,
    INK,
    LEARNED,
    SOLID,
    SURPRISE,
    Chart,
    Stroke,
    described,
    lines,
    plot,
    rounded,
)
from gradgram.report.rows import spaced_steps
from gradgram.report.trials import Orders, Trials
from gradgram.text.visible import number

_BLUES = ["#a9d6f2", "#4aa5dc", LEARNED, "#03304d"]
_REDS = [FAILED, "#8c1d5b", INK]  # for runs that fail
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


def _stops(x: alt.X, records: list[dict[str, Any]]) -> alt.Chart:
    """An unseen rule at each record's place on the axis, to point at for its `text`."""
    return described(plot(records).mark_rule(strokeOpacity=0).encode(x=x), "datum.text")


def _text(heading: str, losses: dict[str, float | None]) -> str:
    return "\n".join([heading, *(f"{name}: {number(value)}" for name, value in losses.items() if value is not None)])


def loss(run: Run, steps: Sequence[int], at: int | None = None) -> Chart:
    """The parameter `step` moves a cursor, which starts `at` a step or else at the last."""
    strokes, curves = {"training": Stroke(LEARNED, SOLID, 4)}, _curve(run, "training", "train_loss", steps)
    levels = [
        ("blind guess, ln V", run.experiment.blind_loss, Stroke(GREY, DOTTED, 2)),
        ("raw counts, training", run.train_floor, Stroke(COUNTED, SOLID, 4)),
    ]
    if (counted := run.count_table.valid_loss) is not None:
        strokes["held out"] = Stroke(SURPRISE, DASHED)
        curves += _curve(run, "held out", "valid_loss", steps)
        levels.append(("counts + 0.01, held out", counted, Stroke(BROWN, DASHED, 1.5)))
    rules = [{"series": f"{name}: {level:.3f}", "loss": rounded(level)} for name, level, _ in levels]
    strokes |= {str(rule["series"]): stroke for rule, (_, _, stroke) in zip(rules, levels, strict=True)}
    x, style = _step_axis(len(run.history) - 1), lines(strokes)
    y = _loss_axis([record["loss"] for record in [*curves, *rules]], _HIGHEST)
    now, cursor = plot(curves).transform_filter("datum.step == step"), steps[-1] if at is None else at
    dots = now.transform_filter(f"datum.loss <= {_HIGHEST}").mark_circle(size=110, opacity=1, color=INK, aria=False)
    layers = [
        plot(rules).mark_rule(aria=False).encode(y=y, **style),
        plot(curves).mark_line(clip=True, aria=False).encode(x=x, y=y, **style),
        now.mark_rule(color=INK, aria=False).encode(x=x).add_params(alt.param(name="step", value=cursor)),
        dots.encode(x=x, y=y),
    ]
    if run.best and run.best.step < steps[-1]:
        best = plot([{"step": run.best.step, "loss": rounded(run.best.valid_loss)}]).encode(x=x, y=y)
        label = f"best: step {run.best.step:,}"
        dy = 26 if (run.best.valid_loss or 0) > run.best.train_loss + 1 else -26  # between the curves, if there is room
        layers.append(best.mark_point(size=330, stroke=INK, strokeWidth=2, opacity=1, aria=False))
        layers.append(best.mark_text(text=label, dy=dy, fontSize=15, fontWeight=600, color=INK, aria=False))
    stops = [
        {"step": step, "text": _text(f"step {step:,}", {"training": train, "held out": valid}), "choice": frame}
        for frame, (step, train, valid) in enumerate(run.history[step] for step in steps)
    ]
    return alt.LayerChart(layer=[*layers, _stops(x, stops)], height=320).properties(title="Loss at each step")


def _strokes(runs: dict[str, Run]) -> dict[str, Stroke]:
    """No two are alike: runs that work are blue, and those that fail are dashed, in colours of their own."""
    strokes, failed = {}, 0
    for index, ((label, run), width) in enumerate(zip(runs.items(), np.linspace(7, 2, len(runs)), strict=True)):
        if run.diverged:
            strokes[label] = Stroke(_REDS[failed % 3], [[9, 4], [3, 3]][failed % 2], width)
            failed += 1
        else:
            strokes[label] = Stroke(_BLUES[index % 4], [SOLID, DASHED, DOTTED][index // 4 % 3], width)
    return strokes


def knob(trials: Trials, title: str) -> Chart:
    """Weight decay can only raise the training loss, so where it is turned the chart shows the held-out loss."""
    runs = trials.runs
    decays = {run.options.weight_decay for run in runs.values()}
    held_out = len(decays) > 1 and all(run.best for run in runs.values())
    field, axis = ("valid_loss", "held-out loss") if held_out else ("train_loss", "training loss")
    ceiling = max(max(2 * run.experiment.blind_loss, run.history[0].train_loss) for run in runs.values())
    curves = [record for label, run in runs.items() for record in _curve(run, label, field)]
    last = max(len(run.history) for run in runs.values()) - 1
    x, y = _step_axis(last), _loss_axis([record["loss"] for record in curves], ceiling).axis(title=axis, tickCount=5)
    stops = []
    for step in spaced_steps(last, 12):
        losses = {label: getattr(run.history[step], field) for label, run in runs.items() if step < len(run.history)}
        stops.append({"step": step, "text": _text(f"{axis} at step {step:,}", losses)})
    drawn = plot(curves).mark_line(clip=True, strokeJoin="round", aria=False).encode(x=x, y=y, **lines(_strokes(runs)))
    return alt.LayerChart(layer=[drawn, _stops(x, stops)], height=230).properties(title=title)


def orders(found: Orders, order: int) -> Chart:
    names = {"add-k": "count table, 0.01 added", "kneser-ney": "Kneser-Ney"}
    losses = {n: {names[kind]: value for kind, value in values.items()} for n, values in found.losses.items()}
    records: list[dict[str, Any]] = [
        {"series": series, "order": n, "loss": rounded(value)} for n in losses for series, value in losses[n].items()
    ]
    label = f"datum.value == {order} ? [datum.value, 'this order'] : datum.value"
    x = alt.X("order:O", axis=alt.Axis(labelAngle=0, labelExpr=label, title="order: tokens of memory, plus one"))
    style = lines({names["add-k"]: Stroke(COUNTED, SOLID, 5), names["kneser-ney"]: Stroke(INK, DOTTED)})
    base = plot(records).encode(x=x, y=_loss_axis([record["loss"] for record in records], _HIGHEST))
    layers = [
        base.mark_line(aria=False).encode(**style),
        base.mark_circle(size=90, opacity=1, aria=False).encode(color=style["color"]),
        _stops(x, [{"order": n, "text": _text(f"order {n}", losses[n])} for n in losses]),
    ]
    return alt.LayerChart(layer=layers, height=260).properties(title="Counted models, by order")


def ladder(run: Run) -> Chart:
    """The held-out losses of the table and of the other models of its text, worst first."""
    losses, best, last = run.ladder, run.best, run.history[-1]
    rungs = [
        ("blind guess", losses["blind_guess"], GREY),
        ("unigram: no memory", losses["unigram"], GREY),
        (f"this table, at its last step ({last.step:,})", losses["model"], LEARNED),
        ("its count table, 0.01 added", losses["count_table"], COUNTED),
        ("count table with one more token", losses["longer_count_table"], COUNTED),
        ("Kneser-Ney" + ": kept" * (run.kept == "kneser-ney"), losses["kneser_ney"], INK),
    ]
    if best and run.overfits:
        rungs.append((f"this table, at its best step ({best.step:,})", best.valid_loss, LEARNED))
    if run.kept == "learned":
        rungs.append(("learned smoothing: kept", losses["learned"], GREEN))
    ranked = sorted(((value, name, colour) for name, value, colour in rungs if value is not None), reverse=True)
    records = [
        {"rung": rung, "name": name, "loss": rounded(min(value, _HIGHEST)), "figure": number(value), "colour": colour}
        for rung, (value, name, colour) in enumerate(ranked)
    ]
    base = plot(records).encode(y=alt.Y("rung:O", axis=None))
    x = alt.X("loss:Q", axis=alt.Axis(title=f"{_NATS}; lower is better", tickCount=5, grid=False))
    text: dict[str, Any] = {"align": "left", "fontSize": 15, "color": INK, "aria": False}
    layers = [
        base.mark_bar(height=14, yOffset=10, aria=False).encode(x=x, color=alt.Color("colour:N", scale=None)),
        base.mark_text(x=0, dy=-8, **text).encode(text="name:N"),
        base.mark_text(dx=6, dy=11, fontWeight=600, **text).encode(x=x, text="figure:N"),
        described(base.mark_rect(fillOpacity=0), "datum.name + ': ' + datum.figure + ' nats'"),
    ]
    return alt.LayerChart(layer=layers, height=44 * len(records)).properties(title="Held-out loss of each model")


def cost(title: str, formula: str, unit: str, colour: str, p: alt.Parameter) -> Chart:
    """A function of `datum.p`, the probability of the right token, with a dot at the chosen `p`."""
    x = alt.X("p:Q", scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(title="probability of the right token", tickCount=5))
    y = alt.Y("value:Q", axis=alt.Axis(title=unit, tickCount=5))
    grid = alt.Chart(alt.sequence(0.001, 1.001, 0.003, as_="p"))
    curve, dot = (
        chart.transform_calculate(value=formula).encode(x=x, y=y)
        for chart in (grid, plot([{}]).transform_calculate(p="p").add_params(p))
    )
    layers = [
        curve.mark_line(color=colour, strokeWidth=3, aria=False),
        dot.mark_circle(size=180, opacity=1, color=INK, aria=False),
    ]
    return alt.LayerChart(layer=layers, height=220).properties(title=title)
