"""Feature scaling and the choice on validation data, for the baselines that have a solver."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, normalize

from experiments.multilabel.protocol import Features, Fitted, Task
from pgvi.metrics import average_precision

# The papers do not agree on a scaling, and it moves results as much as the method does.
SCALINGS = {"quick": ("length",), "paper": ("length", "range")}

Trial = tuple[Mapping[str, float | str], Fitted]


def scaler(name: str, training: Features) -> Callable[[Features], Features]:
    """Scale each feature to the range 0 to 1 on the training rows, or each row to length 1."""
    if name == "length":
        return normalize
    return (MaxAbsScaler() if sparse.issparse(training) else MinMaxScaler()).fit(training).transform


def with_ones(features: Features) -> Features:
    """The features and a last column of ones, whose weight is the bias."""
    ones = np.ones((features.shape[0], 1), np.float32)
    if sparse.issparse(features):
        return sparse.hstack([features, sparse.csr_array(ones)], format="csr")
    return np.hstack([features, ones])


def best_on_validation(task: Task, trials: Iterable[Trial]) -> Fitted:
    """The trial with the highest validation average precision, with the table of all."""
    fits, table = [], []
    for settings, fitted in trials:
        scores, _ = fitted.predict(task.validation_features)
        score = float(average_precision(task.validation_labels, scores))
        fits.append((score if np.isfinite(scores).all() else -np.inf, fitted))
        table.append({**settings, "score": fits[-1][0]})
    return replace(max(fits, key=lambda fit: fit[0])[1], search=table)
