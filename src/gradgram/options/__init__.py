"""The options, in groups. Each has its default, its help and its check here. Nothing here imports NumPy."""
