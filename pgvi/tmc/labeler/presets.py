"""The paper's models behind the default one's interface. They read an image along a curve."""

from collections.abc import Sequence

import numpy as np

from pgvi import tmc
from pgvi.tmc.labeler.fields import Params
from pgvi.tmc.labeler.fitting import Fitted
from pgvi.tmc.labeler.folds import FEWEST_TO_JUDGE, make_folds


def fit(
    name: str,
    signals: Sequence[np.ndarray],
    labels: Sequence[np.ndarray],
    classes: int,
    seed: int = 0,
    *,
    progress: bool = False,
) -> Fitted:
    """Train a preset on all labels, and once more without a fold of them to judge its error."""
    model = tmc.PRESETS[name](classes, signals[0].shape[-1])

    def train(known: Sequence[np.ndarray]) -> Params:
        return tmc.fit(model, *_along_curves(signals, known)[1:], seed, progress=progress).params

    folds = make_folds(labels, classes)
    hidden = [fold == 0 for fold in folds.fold]
    error = None
    if sum(map(np.count_nonzero, hidden)) >= FEWEST_TO_JUDGE:
        shown = [np.where(mask, -1, grid) for mask, grid in zip(hidden, labels, strict=True)]
        found = label_probabilities(name, train(shown), signals, shown, classes)
        is_wrong = [
            (probabilities.argmax(axis=-1) != grid)[mask]
            for probabilities, grid, mask in zip(found, labels, hidden, strict=True)
        ]
        error = float(np.concatenate(is_wrong).mean())
    params = train(labels)
    return Fitted(params, label_probabilities(name, params, signals, labels, classes), error)


def label_probabilities(
    name: str,
    params: Params,
    signals: Sequence[np.ndarray],
    labels: Sequence[np.ndarray],
    classes: int,
) -> list[np.ndarray]:
    """The preset's probabilities (*grid, classes) for each signal."""
    model = tmc.PRESETS[name](classes, signals[0].shape[-1])
    orders, sequences, known = _along_curves(signals, labels)
    found = tmc.label_probabilities(model, params, sequences, known)
    return [
        probabilities[np.argsort(order)].reshape(*grid.shape, classes)
        for probabilities, order, grid in zip(found, orders, labels, strict=True)
    ]


def _along_curves(
    signals: Sequence[np.ndarray], labels: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray]]:
    """Each item's order of sites, and its signal and labels in that order."""
    orders = [
        tmc.hilbert_order(*grid.shape) if grid.ndim == 2 else np.arange(len(grid))
        for grid in labels
    ]
    return (
        orders,
        [x.reshape(len(order), -1)[order] for x, order in zip(signals, orders, strict=True)],
        [y.ravel()[order] for y, order in zip(labels, orders, strict=True)],
    )
