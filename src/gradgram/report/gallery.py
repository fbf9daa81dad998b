"""Every chart that applies to some findings, by name. They share the parameters `step`, `context` and `p`."""

import altair as alt

from gradgram.report import curves, tables
from gradgram.report.findings import Findings
from gradgram.report.marks import COUNTED, GREY, LEARNED, SURPRISE, WIDTH, Chart
from gradgram.report.rows import index_of

_KNOBS = {
    "lr": "Learning rate",
    "init_scale": "Starting scale",
    "weight_decay": "Weight decay",
    "compared": "The runs compared",
}


def of_table(found: Findings, at: int | None = None, after: str | None = None) -> dict[str, Chart]:
    """The charts that need no more runs or counts, at a step and a context: by default, the last and the commonest."""
    rows, run = found.rows, found.run
    step = alt.param(name="step", value=rows.steps[-1] if at is None else at)
    context = alt.param(name="context", value=index_of(rows, after))
    _, learned, counted, _ = rows.common
    charts = {"learned": tables.heat_map(rows, "Learned" if run else "The table", learned, tables.shades(LEARNED))}
    if counted is not None:
        gaps = learned - counted
        charts["counted"] = tables.heat_map(rows, "Counted", counted, tables.shades(COUNTED))
        charts["difference"] = tables.heat_map(rows, "Learned minus counted", gaps, tables.either_way(gaps))
    charts["row"] = tables.row(rows)
    if rows.likely.gradient is not None:
        charts["gradient"] = tables.gradient(rows, rows.likely.gradient)
    if len(rows.contexts) > 1:
        text = "the training text" if run else "the model's samples"
        charts["frequency"] = tables.frequency(rows, f"Contexts in {text}")
    shared = step, context, *tables.labels(rows)
    charts = {name: chart.add_params(*shared) for name, chart in charts.items()}
    return {"loss": curves.loss(run, rows.steps, step), **charts} if run else charts


def everything(found: Findings, at: int | None = None, after: str | None = None) -> dict[str, Chart]:
    with alt.utils.schemapi.debug_mode(False):  # or Altair checks each part against its schema as it is made
        charts, p = of_table(found, at, after), alt.param(name="p", value=0.5)
        charts["surprise"] = curves.cost("Surprise: −ln p", "-log(datum.p)", "nats", SURPRISE, p)
        charts["push"] = curves.cost("Push: p − 1", "datum.p - 1", "gradient of its logit", GREY, p)
        charts |= {trials.knob: curves.knob(trials, _KNOBS[trials.knob]) for trials in found.trials}
        if found.orders:
            charts["orders"] = curves.orders(found.orders, found.order)
        return {name: chart.properties(width=WIDTH) for name, chart in charts.items()}
