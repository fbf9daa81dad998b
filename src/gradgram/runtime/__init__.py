"""What every stage runs on: kernels, workers, spilled arrays, atomic files and progress."""
