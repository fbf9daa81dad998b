"""The one `Model`, and what it does with its table: score, predict and sample."""
