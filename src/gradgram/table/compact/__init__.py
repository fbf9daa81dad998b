"""The compact layout: a trie in reading order, with quantised numbers, packed into as few bits as each block needs.

`records.py` defines it, `quantise.py` and `convert.py` make it, and `lookup.py` and `layout.py` read it in place.
"""
