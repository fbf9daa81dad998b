"""Put the findings, their charts and the scripts that draw them into one HTML file."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradgram.errors import GradgramError, extra
from gradgram.estimate.descent.run import Run
from gradgram.model.model import Model
from gradgram.options.checked import checked
from gradgram.report import rows
from gradgram.report.findings import Findings
from gradgram.runtime.files import PathLike, check_writable, replacing
from gradgram.text import visible

if TYPE_CHECKING:
    from gradgram.report.marks import Chart


def require(path: PathLike | None = None) -> None:
    """Refuse, before any long work, if a library is missing or a page cannot be written at `path`."""
    if path is not None:
        check_writable(path)
        if Path(path).suffix.lower() not in (".html", ".htm"):  # or a slip could write over a text or a model
            raise GradgramError(f"{path} is not a name for a page. End it with .html.")
    for module in ("altair", "jinja2", "vl_convert"):
        extra(module, "report")


@checked
def charts(
    subject: Run | Model, *, step: int | None = None, context: str | None = None, compared: Sequence[Run] = ()
) -> "dict[str, Chart]":
    """The page's charts by name, as Altair objects to change, combine and `save`.

    They show the last step and the commonest context, unless `step` and `context` choose others.
    """
    require()
    from gradgram.report import gallery

    return gallery.everything(Findings(subject, compared, step=step), step, context)


@cache
def _vega() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script, for the Vega-Lite that Altair writes."""
    import altair
    import vl_convert

    version = ".".join(altair.VEGALITE_VERSION.split(".")[:2])
    return vl_convert.javascript_bundle(vl_version=version).replace("</script", "<\\/script")  # type: ignore[call-arg]


def render(template: str, **values: Any) -> str:
    """Fill in one of this folder's templates. Whatever is put in is escaped, unless the template says otherwise."""
    import jinja2

    loader = jinja2.PackageLoader("gradgram.report", "web")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "number": visible.number,
        "token": visible.token,
        "context": rows.name,
        "whole": "{:,}".format,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(template).render(values)


def _readouts(found: Findings) -> dict[str, Any]:
    """What the sentences of the page say at each step, for each row, and for each row at each step."""
    shown, run, number = found.rows, found.run, visible.number
    by_step: list[dict[str, Any]] = [{"at": step, "step": f"{step:,}"} for step in shown.steps]
    if run and shown.common.counted is not None:
        gaps = abs(shown.common.learned - shown.common.counted).max(axis=(1, 2))
        for readout, gap in zip(by_step, gaps.tolist(), strict=True):
            _, train, valid = run.history[readout["at"]]
            readout |= {"train": number(train), "valid": number(valid), "gap": number(gap, 4)}
    by_row = [
        {"context": name, "seen": f"{seen:,}", "share": f"{100 * seen / shown.total:.3g}%", "token": tokens[0]}
        for name, seen, tokens in zip(shown.names, shown.seen, shown.likely.names, strict=True)
    ]
    if shown.likely.counted is not None:
        for readout, counted in zip(by_row, shown.likely.counted[:, 0].tolist(), strict=True):
            readout["counted"] = number(counted)
    learned = [list(map(number, frame)) for frame in shown.likely.learned[:, :, 0].tolist()]
    return {"steps": by_step, "rows": by_row, "learned": learned}


@checked
def write_page(
    subject: Run | Model,
    path: PathLike,
    *,
    title: str | None = None,
    compared: Sequence[Run] = (),
    valid: PathLike | None = None,
) -> None:
    """Write the views that apply to a run or a model, as one HTML file that works offline.

    `compared` are other runs, to show beside a run in place of the page's own trials. `valid` is a file of held-out
    text for a model.
    """
    require(path)
    from gradgram.report import gallery, marks

    found = Findings(subject, compared, valid)
    specs = {name: chart.to_dict(validate=False) for name, chart in gallery.everything(found).items()}
    web = files("gradgram.report") / "web"
    html = render(
        "page.html",
        title=title or ("Watch a language model learn" if found.run else "Inside a language model"),
        found=found,
        run=found.run,
        other=rows.OTHER,
        colours=marks.COLOURS,
        data={"charts": specs, **_readouts(found)},
        vega=_vega(),
        style=(web / "page.css").read_text("utf-8"),
        script=(web / "page.js").read_text("utf-8"),
    )
    with replacing(path) as file:
        file.write(html.encode("utf-8", "replace"))
