"""Rules that learn nothing, and that a model must beat to be worth its time."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from experiments.labelling.protocol import Labels, Task
from pgvi.errors import InputError


def _one_by_one(task: Task, rule: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Labels:
    """Apply `rule` to each signal and its labels; one that has none gets the commonest class."""
    commonest = np.bincount(np.concatenate([known[known >= 0] for known in task.known])).argmax()
    return [
        rule(signal, known) if (known >= 0).any() else np.full_like(known, commonest)
        for signal, known in zip(task.signals, task.known, strict=True)
    ]


def nearest(task: Task) -> Labels:
    """The label of the nearest known step or pixel."""

    def rule(_: np.ndarray, known: np.ndarray) -> np.ndarray:
        places = ndimage.distance_transform_edt(
            known < 0, return_distances=False, return_indices=True
        )
        return known[tuple(places)]

    return _one_by_one(task, rule)


def random_walker(task: Task) -> Labels:
    """scikit-image's random walker, at beta=1 for noisy images. A recording is one row."""
    try:
        from skimage import segmentation
    except ImportError:
        raise InputError("random_walker needs scikit-image: pip install scikit-image") from None

    def rule(signal: np.ndarray, known: np.ndarray) -> np.ndarray:
        present, seeds = np.unique(np.append(known, -1), return_inverse=True)
        seeds = np.atleast_2d(seeds[:-1].reshape(known.shape))
        image = signal.reshape(*seeds.shape, -1)
        found = segmentation.random_walker(image, seeds, beta=1, mode="bf", channel_axis=-1)
        return present[found].reshape(known.shape)

    return _one_by_one(task, rule)
