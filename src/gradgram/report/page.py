"""Put the findings, their charts and the scripts that draw them into one HTML file."""

from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradgram.errors import GradgramError, extra
from gradgram.estimate.descent.compare import MARGIN
from gradgram.estimate.descent.run import Run
from gradgram.model.model import Model
from gradgram.options.checked import checked
from gradgram.report import passages, recording, rows
from gradgram.report.findings import Findings
from gradgram.runtime.files import PathLike, check_writable, replacing
from gradgram.text import visible
from gradgram.text.inputs import protect

if TYPE_CHECKING:
    from gradgram.report.marks import Chart

_MOST_BYTES = 2_950_000  # of a page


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
        "token": passages.spelling,
        "context": passages.name,
        "whole": "{:,}".format,
    }
    return environment.get_template(template).render(values)


def _title(run: Run | None) -> str:
    names = [name for name in run.experiment.names if name != "-"] if run else []
    if not names:
        return "Watch a language model learn" if run else "Inside a language model"
    first, *others = names
    more = f" and {others[0]}" if len(others) == 1 else f" and {len(others):,} more files" if others else ""
    return f"Watch a model learn {first}{more}"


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
    protect([path], valid)
    from gradgram.report import gallery, marks

    found = Findings(subject, compared, valid)
    specs = {name: chart.to_dict(validate=False) for name, chart in gallery.everything(found).items()}
    web = files("gradgram.report") / "web"
    filled = partial(
        render,
        "page.html",
        title=title or _title(found.run),
        found=found,
        run=found.run,
        other=rows.OTHER,
        likely=rows.LIKELY,
        margin=MARGIN,
        colours=marks.COLOURS,
        vega=_vega(),
        style=(web / "page.css").read_text("utf-8"),
        script="\n".join((web / f"{name}.js").read_text("utf-8") for name in ("search", "pointer", "page")),
    )
    room = _MOST_BYTES - len(filled(data="").encode("utf-8", "replace"))
    html = filled(data=recording.packed(found, specs, room))
    with replacing(path) as file:
        file.write(html.encode("utf-8", "replace"))
