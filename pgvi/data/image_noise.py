"""The two noise models of the chains paper, for any image of class numbers."""

import itertools
import math

import numpy as np
from jaxtyping import Float32, Int


def autoregressive_noise(
    classes: Int[np.ndarray, "*pixels"], order: Int[np.ndarray, " steps"], rng: np.random.Generator
) -> Float32[np.ndarray, "*pixels"]:
    """Eq. 18, the cattle's: x ~ N(sin(0.4 y + the x before it in `order`), 0.5²)."""
    shifts = 0.4 * classes.ravel()[order]
    steps = zip(shifts, rng.normal(0, 0.5, len(order)), strict=True)
    values = itertools.accumulate(
        steps, lambda last, step: math.sin(step[0] + last) + step[1], initial=0.0
    )
    noisy = np.empty(classes.size, np.float32)
    noisy[order] = np.fromiter(values, np.float32, len(order) + 1)[1:]
    return noisy.reshape(classes.shape)


def multiplicative_noise(
    classes: Int[np.ndarray, "*pixels"], rng: np.random.Generator
) -> Float32[np.ndarray, "*pixels"]:
    """Eq. 19, the camel's: x ~ N(0.5 y, 0.2²) × N(0, 1). Classes differ only in their spread."""
    return (rng.normal(0.5 * classes, 0.2) * rng.normal(size=classes.shape)).astype(np.float32)
