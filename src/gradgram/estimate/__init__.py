"""Estimators: each is a function from counts to a `Model`."""
