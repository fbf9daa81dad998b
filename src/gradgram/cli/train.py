"""`gradgram train`."""

import sys
from itertools import product
from pathlib import Path
from typing import Any

import click

import gradgram as gg
from gradgram.cli import show, status
from gradgram.cli.parameters import (
    files_argument,
    given,
    json_option,
    output_option,
    report_option,
    takes,
    valid_option,
)
from gradgram.cli.report import write as write_report
from gradgram.errors import GradgramError
from gradgram.options.declare import take
from gradgram.options.estimating import Descent
from gradgram.options.reading import Reading
from gradgram.options.resources import Resources
from gradgram.options.sampling import Sampling

_COMPARED = ("lr", "weight_decay", "init_scale")
_STOPS = {
    "floor": "the training loss is within 0.01 of its floor",
    "plateau": "the loss has stopped improving",
    "cap": "that is the cap; give --steps to go on",
    "steps": "as asked",
    "overflow": "the loss is no longer a number",
}


def _show_losses(run: "gg.Run") -> None:
    experiment, first, last = run.experiment, run.history[0], run.history[-1]
    size, order = len(run.vocabulary), run.options.order
    held_out = len(experiment.held_out) if experiment.held_out else 0
    print(f"{len(experiment.training):,} tokens to train on, {held_out:,} held out, {size:,} in the vocabulary.")
    cells = show.number(float(size) ** order, 0)
    print(f"The table has {cells} cells, learned by {run.options.optimizer} at rate {run.lr:g}.")
    print(f"The loss starts at {first.train_loss:.3f}; a blind guess costs ln V = {experiment.blind_loss:.3f}.")
    print(f"The gradient is within {run.gradient_error:.0e} of a numerical estimate.\n")
    steps = [run.history[step] for step in run.shown_steps]
    rows = [(f"{step:,}", show.number(train), show.number(valid)) for step, train, valid in steps]
    show.table(("step", "training", "held out"), rows, "rrr")
    print(f"\nStopped at step {last.step:,}: {_STOPS[run.stopped]}.")
    print(f"The floor, which is the loss of the raw counts, is {run.train_floor:.3f}.")


def _show_findings(run: "gg.Run") -> None:
    print(f"Largest gap to a counted probability: {run.gap(0):.4f} (raw), {run.gap():.4f} (0.01 added).\n")
    rows = []
    for context, count in run.commonest(5):
        row = run.replay([context], [run.path.steps]).probabilities.ravel()  # it spares making the whole table
        best = (-row).argsort(kind="stable")[:4].tolist()
        likeliest = (f"{show.token(run.vocabulary[token])} {row[token]:.3f}" for token in best)
        rows.append((" ".join(map(show.token, context)) or "(nothing)", f"{count:,}", "   ".join(likeliest)))
    show.table(("after", "seen", "likeliest next"), rows, "lrl")


def _show_samples(run: "gg.Run") -> None:
    from gradgram.model.sample import a_few

    if all(token in ("</s>", "<unk>") for token in run.vocabulary):
        status.say("note: Every token is <unk>, so there is nothing to sample. Lower --min-count.")
        return
    print("\n" + show.emphasised("samples"))
    length = 60 if run.model.info()["text"]["tokens"] == "char" else 25
    for text in a_few(run.model.table, 3, Sampling(length=length, seed=run.options.seed)):
        print("  " + show.printable(text).replace("\n", "\\n"))


def _show_ladder(run: "gg.Run") -> None:
    ladder, order, best, last = run.ladder, run.options.order, run.best, run.history[-1]
    if best is None or best.valid_loss is None or last.valid_loss is None:
        return
    names = {
        "blind_guess": "blind guess",
        "unigram": "unigram",
        "model": "this table",
        "count_table": "its count table (0.01 added)",
        "longer_count_table": "the same with one more token of memory",
        "kneser_ney": f"Kneser-Ney (gradgram count --order {order})",
    } | ({"learned": "learned smoothing"} if run.better else {})
    print()
    show.table(("held-out loss", "nats"), [(name, show.number(ladder[key])) for key, name in names.items()], "lr")
    unigram, counted = ladder["unigram"] or 0, ladder["kneser_ney"] or 0
    verdicts = []
    if run.overfits:
        verdicts.append(f"It overfits: the held-out loss was lowest, {best.valid_loss:.3f}, at step {best.step:,}.")
    for name, loss in (("this table", last.valid_loss), ("its count table", ladder["count_table"] or 0)):
        if order > 1 and loss > unigram + 0.01:
            verdicts.append(f"On held-out text {name} loses to the unigram, which has no memory.")
    if run.options.plain and last.valid_loss > counted + 0.02:
        verdicts.append("Without --plain and the descent options, `gradgram train` goes on to a better model.")
    if verdicts:
        print("", *verdicts, sep="\n")


def _show_kept(run: "gg.Run") -> None:
    if not run.better:
        print("\nKept: the plain table.")
        return
    if alike := run.better.info()["about"].get("alike"):
        print()
        rows = [(show.token(word), "  ".join(map(show.token, others))) for word, others in alike.items()]
        show.table(("word", "shares its row most with"), rows, "ll")
    name = "learned smoothing" if run.kept == "learned" else "Kneser-Ney"
    losses = f"{show.number(run.ladder['learned'])} against the plain table's {show.number(run.ladder['model'])}"
    print(f"\nKept: {name}, with a held-out loss of {losses}.")


def _show_comparison(runs: "list[gg.Run]") -> None:
    rows = []
    for run in runs:
        step, train, valid = run.history[-1]
        remark = "diverged" if run.diverged else f"rose on {run.rises:,} steps" if run.rises else ""
        knobs = (f"{knob:g}" for knob in (run.lr, run.options.weight_decay, run.options.init_scale))
        rows.append((*knobs, f"{step:,}", *map(show.number, (run.history[0].train_loss, train, valid)), remark))
    show.table(("lr", "weight decay", "init scale", "steps", "start", "training", "held out", ""), rows, "rrrrrrrl")


@click.command()
@files_argument
@output_option
@takes(Descent, "order", "optimizer", "steps", "seed", "plain")
@takes(Descent, *_COMPARED, repeatable=True)
@valid_option
@report_option
@json_option
@takes(Reading)
@takes(Resources, "threads", "memory", "work_dir")
def train(
    files: tuple[str, ...], output: Path | None, valid: Path | None, report: Path | None, json: bool, **options: Any
) -> None:
    """Learn a table by gradient descent, and keep the best model.

    If the table loses to Kneser-Ney on held-out text, it goes on to learned smoothing, in which rows share.
    """
    from gradgram.estimate.descent.advice import working_rate
    from gradgram.formats.files import is_arpa
    from gradgram.text.inputs import protect

    options = given(options)
    knobs = {name: options.pop(name) for name in _COMPARED if name in options}
    settings: list[dict[str, Any]] = [dict(zip(knobs, values, strict=True)) for values in product(*knobs.values())]
    first, *others = settings
    for setting in settings:  # bad options and names are refused before the work, not after it
        Descent(**setting)
    if output and others:
        raise GradgramError("-o saves one model, and this compares several. Compare first, then save the one you want.")
    if output:
        is_arpa(output)
    if report:
        from gradgram.report import require

        require(report)
    protect([output, report], files, valid, options.get("vocab"))
    run = gg.train(files, valid=valid, **first, **options)
    runs = [run, *(run.again(**setting) for setting in others)]
    for warning in (warning for other in runs[1:] for warning in other.warnings()):
        status.say("note: " + warning)
    if output and not run.diverged:
        run.model.save(output, **take(Resources, options))
    if json:
        show.as_json(run.as_dict() | ({"runs": [run.as_dict() for run in runs]} if others else {}))
    elif others:
        _show_comparison(runs)
    else:
        _show_losses(run)
        if not run.diverged:
            _show_findings(run)
            _show_ladder(run)
            _show_kept(run)
            _show_samples(run)
    if report:
        sys.stdout.flush()
        write_report(run, report, compared=runs[1:])
    if run.diverged and not others:
        raise GradgramError(f"The run diverged, so there is no model. Use `lr={working_rate(run.path):g}`.")
