"""The PARD paper's protocol, and the interface through which a method joins it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from pgvi.errors import InputError

Features: TypeAlias = Float[np.ndarray, "rows features"] | sparse.csr_array | sparse.csr_matrix
Labels = Bool[np.ndarray, "rows labels"]
Scores = Float[np.ndarray, "rows labels"]
Search = Literal["quick", "paper", "exhaustive"]  # the last is the paper's grid, dropping nothing

MANY_LABELS = 100
KEPT_LABELS = 15
HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Task:
    """All that a method may see: no test row, no name, and no true label that was not verified."""

    features: Features
    candidates: Labels
    trusted: Int[np.ndarray, "rows labels"]  # 1 or 0 on verified rows, -1 elsewhere
    validation_features: Features
    validation_labels: Labels  # clean
    validation_candidates: Labels
    noise_kind: str = "uniform"  # "real" where the candidates came with the data
    search: Literal["quick", "paper"] = "quick"
    drop_early: bool = True  # whether the search may stop its weak points before they settle
    seed: int = 0


@dataclass(frozen=True)
class Fitted:
    """What a method returns. Only `predict` is required."""

    # Features of new rows -> (scores, higher for likelier labels; the labels predicted).
    predict: Callable[[Features], tuple[Scores, Labels]]
    # One value for each epoch or round of the chosen fit, by name.
    curves: Mapping[str, Sequence[float] | np.ndarray] = field(default_factory=dict)
    # One entry for each point searched: its hyper-parameters, and its validation "score".
    search: Sequence[Mapping[str, float | str]] = ()
    # For each training row and label, the probability that the label is true.
    label_probabilities: Scores | None = None


Method = Callable[[Task], Fitted]


class Split(NamedTuple):
    """A task, and the answers that are kept from the method."""

    task: Task
    training_labels: Labels
    test_features: Features
    test_labels: Labels


def keep_commonest_labels(features: Features, labels: Labels) -> tuple[Features, Labels]:
    """Of more than 100 labels keep the 15 commonest, and the rows that have one of them."""
    if labels.shape[1] <= MANY_LABELS:
        return features, labels
    commonest = np.argsort(-labels.sum(axis=0), kind="stable")[:KEPT_LABELS]
    labels = labels[:, np.sort(commonest)]
    rows = np.flatnonzero(labels.any(axis=1))
    return features[rows], labels[rows]


def split_rows(
    features: Features,
    labels: Labels,
    candidates: Labels,
    rng: np.random.Generator,
    *,
    verified: int = 0,
    noise_kind: str = "uniform",
    search: Search = "quick",
) -> Split:
    """Hold out a tenth for validation and a tenth of the rest for the test.

    The first `verified` training rows show their true labels, so that a larger number of
    verified rows extends a smaller one.
    """
    order = rng.permutation(len(labels))
    validation_size = round(HELD_OUT_SHARE * len(order))
    test_size = round(HELD_OUT_SHARE * (len(order) - validation_size))
    validation, test, training = np.split(order, [validation_size, validation_size + test_size])
    if verified > len(training):
        raise InputError(f"--verified={verified} is more than the {len(training)} training rows")

    features = _standardised(features, training)
    trusted = np.full((len(training), labels.shape[1]), -1, np.int8)
    trusted[:verified] = labels[training[:verified]]
    task = Task(
        features=features[training],
        candidates=candidates[training],
        trusted=trusted,
        validation_features=features[validation],
        validation_labels=labels[validation],
        validation_candidates=candidates[validation],
        noise_kind=noise_kind,
        search="quick" if search == "quick" else "paper",
        drop_early=search != "exhaustive",
        seed=int(rng.integers(2**31)),
    )
    return Split(task, labels[training], features[test], labels[test])


def _standardised(features: Features, training: Int[np.ndarray, " training"]) -> Features:
    """Dense features in one unit, by the training rows alone: some come as counts in thousands.

    A feature that is nearly constant is not blown up, and sparse features stay as they are.
    """
    if sparse.issparse(features):
        return features
    spread = features[training].std(axis=0)
    spread = np.maximum(spread, np.median(spread))
    return (features - features[training].mean(axis=0)) / np.where(spread > 0, spread, 1)
