"""A summary for a notebook. Its chart is a picture, so it needs no script and shows wherever the notebook is read."""

import base64

from gradgram.errors import GradgramError
from gradgram.estimate.descent.run import Run
from gradgram.model.model import Model
from gradgram.model.score import Score
from gradgram.report import page
from gradgram.report.findings import Findings
from gradgram.text.visible import number


def _facts(subject: Run | Model | Score) -> dict[str, str]:
    if isinstance(subject, Score):
        counts = {"tokens": f"{subject.tokens:,}", "unknown": f"{subject.unknown:,}"}
        return counts | {"loss (nats per token)": number(subject.loss), "perplexity": number(subject.perplexity)}
    size = {"vocabulary": f"{len(subject.vocabulary):,}"}
    if isinstance(subject, Model):
        method, ngrams = subject.table.about.get("method", "unknown"), sum(subject.table.ngrams)
        return {"method": method, "order": str(subject.order), **size, "n-grams": f"{ngrams:,}"}
    step, train, valid = subject.history[-1]
    how = {"optimizer": subject.options.optimizer, "rate": f"{subject.lr:g}", "steps": f"{step:,}"}
    kept = {f"kept: {subject.kept} smoothing": number(subject.ladder["learned"])} if subject.better else {}
    return size | how | {"training loss": number(train), "held-out loss": number(valid)} | kept


def _picture(subject: Run | Model) -> str:
    """A run's losses, or a model's table."""
    import vl_convert

    from gradgram.report import curves, gallery

    found = Findings(subject)
    chart = curves.loss(found.run, found.steps) if found.run else gallery.of_table(found)["learned"]
    return base64.b64encode(vl_convert.vegalite_to_png(chart.properties(width=520).to_dict(), scale=2)).decode()


def card(subject: Run | Model | Score) -> str | None:
    try:
        page.require()
    except GradgramError:
        return None
    picture = None if isinstance(subject, Score) else _picture(subject)
    return page.render("card.html", kind=type(subject).__name__, facts=_facts(subject), picture=picture)
