"""Learned smoothing: rows back off through classes of words, and small networks correct Kneser-Ney's discounts.

The classes: `classes` learns them, `sharing` turns them into ratios and unseen n-grams, and `alike` shows them.
The networks: `features` says what they see of an n-gram, and `network` what they make of that. `held_out` picks
examples, `minibatches` gathers the rows that score them, and `fit` runs the descent.

`learning` fits both parts and checks each, and `smoothing` applies them to the counts of all the text.
"""
