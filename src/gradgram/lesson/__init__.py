"""The lesson: a bigram table that learns by gradient descent, on a toy corpus."""
