"""Every chart that applies to some findings, by name. A page's script steers them through their parameters."""

import altair as alt

from gradgram.errors import GradgramError
from gradgram.report import curves, tables
from gradgram.report.findings import Findings
from gradgram.report.marks import COUNTED, GREY, LEARNED, SURPRISE, WIDTH, Chart
from gradgram.report.passages import Tokens, name

_KNOBS = {
    "lr": "Learning rate",
    "init_scale": "Starting scale",
    "weight_decay": "Weight decay",
    "compared": "The runs compared",
}


def _context(found: Findings, after: str | None) -> Tokens:
    if after is None:
        return found.grid.contexts[0]
    for context in found.searchable:
        if name(context) == after:
            return context
    some = ", ".join(map(repr, found.grid.names[:3]))
    raise GradgramError(f"The charts show only common contexts, and not {after!r}. Give one like {some}.")


def of_table(found: Findings, at: int | None = None, after: str | None = None) -> dict[str, Chart]:
    """The charts of the table, at a step and a context: by default, the last and the commonest."""
    grid, run, chosen = found.grid, found.run, _context(found, after)
    learned, counted = grid.learned, grid.counted
    charts = {"learned": tables.heat_map(grid, "Learned" if run else "The table", learned, tables.shades(LEARNED))}
    if counted is not None:
        gaps = learned - counted
        charts["counted"] = tables.heat_map(grid, "Counted", counted, tables.shades(COUNTED))
        charts["difference"] = tables.heat_map(grid, "Learned minus counted", gaps, tables.either_way(gaps))
    charts["row"] = tables.row()
    if run:
        charts["gradient"] = tables.gradient(run.pairs)
    if len(grid.contexts) > 1:
        text = "the training text" if run else "the model's samples"
        charts["frequency"] = tables.frequency(grid, f"Contexts in {text}")
    frame = alt.param(name="frame", value=len(found.steps) - 1 if at is None else found.steps.index(at))
    context = alt.param(name="context", value=grid.contexts.index(chosen) if chosen in grid.contexts else -1)
    close_up = alt.param(name="closeUp", value=found.close_ups([chosen])[0]._asdict())
    labels = alt.param(name="contexts", value=grid.names), alt.param(name="columns", value=grid.columns)
    params = {"row": [frame, close_up], "gradient": [frame, close_up]}
    params |= {"counted": [context, *labels], "frequency": [context, *labels]}
    return {key: chart.add_params(*params.get(key, [frame, context, *labels])) for key, chart in charts.items()}


def everything(found: Findings, at: int | None = None, after: str | None = None) -> dict[str, Chart]:
    with alt.utils.schemapi.debug_mode(False):  # or Altair checks each part against its schema as it is made
        charts, p = of_table(found, at, after), alt.param(name="p", value=0.5)
        if found.run:
            charts = {"loss": curves.loss(found.run, found.steps, at), **charts}
        charts["surprise"] = curves.cost("Surprise: −ln p", "-log(datum.p)", "nats", SURPRISE, p)
        charts["push"] = curves.cost("Push: p − 1", "datum.p - 1", "gradient of its logit", GREY, p)
        charts |= {trials.knob: curves.knob(trials, _KNOBS[trials.knob]) for trials in found.trials}
        if found.orders:
            charts["orders"] = curves.orders(found.orders, found.order)
        if found.run and found.has_ladder:
            charts["ladder"] = curves.ladder(found.run)
        return {key: chart.properties(width=WIDTH) for key, chart in charts.items()}
