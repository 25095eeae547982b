"""What other libraries learn from the same labels: a random forest, and a Gaussian HMM."""

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from experiments.labelling.protocol import Labels, Task
from pgvi.errors import InputError

# Standard deviations of the Gaussian filters, in pixels or steps.
_IMAGE_SCALES, _RECORDING_SCALES = (1, 2, 4, 8, 16), (4, 32)
_MOST_ROWS_IN_A_TREE = 10_000
_EM_ITERATIONS = 10
# pomegranate has no floor for a variance, and fails on a channel that is constant in a class.
_JITTER = 0.05


def forest(task: Task) -> Labels:
    """scikit-learn's forest on each channel with its local means and spreads, as in ilastik."""
    from sklearn.ensemble import RandomForestClassifier

    features = [_filter_bank(signal) for signal in task.signals]
    pairs = zip(features, task.known, strict=True)
    rows = np.concatenate([bank[known >= 0] for bank, known in pairs])
    labels = np.concatenate([known[known >= 0] for known in task.known])
    trees = RandomForestClassifier(
        max_samples=min(len(rows), _MOST_ROWS_IN_A_TREE), n_jobs=-1, random_state=task.seed
    ).fit(rows, labels)
    return [
        np.where(known < 0, trees.predict(bank.reshape(known.size, -1)).reshape(known.shape), known)
        for bank, known in zip(features, task.known, strict=True)
    ]


def _filter_bank(signal: Float[np.ndarray, "*places channels"]) -> Float[np.ndarray, "*places all"]:
    axes = tuple(range(signal.ndim - 1))
    features = [signal]
    for scale in _IMAGE_SCALES if len(axes) == 2 else _RECORDING_SCALES:
        mean = ndimage.gaussian_filter(signal, scale, axes=axes)
        features += [mean, ndimage.gaussian_filter(np.abs(signal - mean), scale, axes=axes)]
    return np.concatenate(features, axis=-1, dtype=np.float32)


def pomegranate(task: Task) -> Labels:
    """pomegranate's Gaussian HMM: started from the known labels, which EM keeps as hard priors."""
    try:
        import torch
        from pomegranate.distributions import Normal
        from pomegranate.hmm import DenseHMM
    except ImportError:
        raise InputError("the method pomegranate needs it: pip install pomegranate") from None

    signals, labels = task.sequences()
    every, known = np.concatenate(signals), np.concatenate(labels)
    standard = (every - every.mean(axis=0)) / np.maximum(every.std(axis=0), 1e-12)
    standard += np.random.default_rng(task.seed).normal(0, _JITTER, every.shape)
    present = np.unique(known[known >= 0])
    states = []
    for rows in (standard[known == label] for label in present):
        # One made-up row of the whole signal's spread steadies a class with few labels.
        variances = (len(rows) * rows.var(axis=0) + 1) / (len(rows) + 1)
        states.append(Normal(rows.mean(axis=0), variances, covariance_type="diag"))
    even = np.full(len(present), 1 / len(present), np.float32)
    edges = 0.99 * np.eye(len(present), dtype=np.float32) + 0.01 * even
    model = DenseHMM(states, edges, even, even, max_iter=_EM_ITERATIONS, check_data=False)

    cuts = np.cumsum([len(one) for one in labels])[:-1]
    allowed = np.where(known[:, None] < 0, even, known[:, None] == present)
    inputs, priors = (
        [torch.from_numpy(part)[None] for part in np.split(array, cuts)]
        for array in (standard, allowed)
    )
    model.fit(inputs, priors=priors)
    pairs = zip(inputs, priors, strict=True)
    return task.in_place([present[model.predict(x, priors=p)[0].numpy()] for x, p in pairs])
