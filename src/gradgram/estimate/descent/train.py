"""`train`: from text to a run of gradient descent."""

from collections.abc import Iterable
from pathlib import Path

from gradgram.estimate.descent.experiment import Experiment, lasting_workspace
from gradgram.estimate.descent.run import Run, run_on
from gradgram.options.checked import checked, given
from gradgram.options.estimating import Descent, Optimizer
from gradgram.options.reading import Reading, Unit
from gradgram.options.resources import Resources
from gradgram.runtime.files import PathLike
from gradgram.runtime.progress import note
from gradgram.text import inputs
from gradgram.text.corpus import Corpus, Source, as_corpus, read_like


@checked
def train(
    source: Source,
    order: int = Descent.order,
    *,
    plain: bool = Descent.plain,
    optimizer: Optimizer = Descent.optimizer,
    lr: float | None = None,
    steps: int | None = None,
    init_scale: float = Descent.init_scale,
    weight_decay: float = Descent.weight_decay,
    seed: int = Descent.seed,
    valid: Source | None = None,
    tokens: PathLike = Reading.tokens,
    unit: Unit = Reading.unit,
    lowercase: bool = Reading.lowercase,
    min_count: int = Reading.min_count,
    max_vocab: int | None = None,
    vocab: PathLike | Iterable[str] | None = None,
    vocab_size: int | None = None,
    closed_vocab: bool = Reading.closed_vocab,
    field: str = Reading.field,
    encoding: str = Reading.encoding,
    threads: int | None = None,
    memory: str | int | None = None,
    work_dir: PathLike | None = None,
) -> Run:
    """Learn a table from a `Corpus`, or files, by full-batch gradient descent; then a better model, if there is one.

    Unless `valid` gives held-out text, a tenth is held out. Without `steps`, it runs until the training loss is within
    0.01 of its floor or stops improving. If the table then loses to Kneser-Ney on the held-out text by over 0.02 nats,
    `run.model` is learned smoothing of the same training text. With `plain`, or with any of `optimizer`, `lr`,
    `steps`, `init_scale` and `weight_decay`, it is the table. The text options are those of `read`.
    """
    options, work = Descent().changed(**given(Descent)), lasting_workspace(Resources(**given(Resources)))
    files = [] if isinstance(source, Corpus) else inputs.to_learn_from(source, Reading(**given(Reading)), [valid])
    text = as_corpus(source if isinstance(source, Corpus) else files, given(Reading), work)
    valid = None if valid is None else read_like(text.tokenizer, valid, work)
    run = run_on(Experiment.of(text, valid, options, work, [Path(file).name for file in files]), options)
    for warning in run.warnings():
        note(warning)
    return run
