"""The estimators' `random_state`."""

from typing import Any

import numpy as np

from pgvi.errors import InputError


def as_seed(random_state: Any) -> int:
    """A seed drawn from None, a whole number, or either of NumPy's generators."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**30))
    try:
        return int(np.random.default_rng(random_state).integers(2**30))
    except (TypeError, ValueError) as error:
        raise InputError(f"random_state cannot be {random_state!r}: {error}") from error
