"""The table of a model that a job is given, either as a `Model` or as a file."""

import os
from dataclasses import replace
from typing import Any

from gradgram.model.model import Model, load
from gradgram.options.declare import require
from gradgram.runtime.files import PathLike
from gradgram.table.table import Table


def opened(model: Model | PathLike, reading: dict[str, Any], resources: dict[str, Any]) -> Table:
    """It reads text as `reading` says, `vocab` aside, and otherwise by its own rules. A file is checked whole."""
    reading = {name: value for name, value in reading.items() if value is not None and name != "vocab"}
    require(isinstance(model, Model | str | os.PathLike), "models", model, "models, or the names of their files")
    if not isinstance(model, Model):
        return load(model, verify=True, **reading, **resources).table
    table = replace(model.table, tokenizer=model.table.tokenizer.changed(**reading)) if reading else model.table
    has_ends = table.vocabulary.stop != table.vocabulary.padding or not table.tokenizer.framing.closing
    require(has_ends, "unit", table.tokenizer.options.unit, "`unit='stream'` for a model that has no </s>")
    return table
