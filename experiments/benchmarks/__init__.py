"""The rows of `python -m experiments.bench`."""
