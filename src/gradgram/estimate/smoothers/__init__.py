"""The smoothers that are a formula, one to a file."""
