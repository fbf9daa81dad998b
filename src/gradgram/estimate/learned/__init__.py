"""Learned smoothing: a small network corrects Kneser-Ney's discounts, fitted on text that the counts have not seen.

`features` says what the network sees of an n-gram, and `network` what it makes of that. `held_out` picks examples,
`minibatches` gathers the rows that score them, `fit` runs the descent, and `smoothing` joins these steps.
"""
