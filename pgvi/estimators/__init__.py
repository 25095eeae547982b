"""The estimators: they check input, call the pure functions and return NumPy arrays."""
