"""Group n-grams into one tree, keyed by the context read backwards and cut into shards.

Counting, mixing and reading an ARPA file all pass through this stage. Each gives it *windows*: rows of int32 that
hold a context read backwards, then a token. "a b c" is `[b, a, c]`. A shorter context is filled up with the
vocabulary's `padding`, and any columns after the token are carried along.
"""
