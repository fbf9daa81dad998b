"""Prune any back-off model to a budget, without its counts.

The model's own stationary distribution says how often each n-gram is used (`frequencies`). The n-grams that save
least go, a part in each round (`shrink`), and those that are left are fitted to the full model (`refit`).
"""
