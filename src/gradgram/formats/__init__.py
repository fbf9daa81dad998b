"""A table's files: `.gg`, which is mapped, and ARPA, which other tools read and write."""
