"""What else is known of a cell: its row's other tags, and a short summary of its features."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float

Tags = Bool[np.ndarray, "rows labels"]

_COMPANION_LABELS = 512
_TAG_SUMMARY = 24
_FEATURE_SUMMARY = 128
_CHANCE_PAIRS = 3.0  # added to both counts of a pair, so that rare pairs say little


class Companions(NamedTuple):
    """How often each of the commonest `labels` is tagged together with every label."""

    labels: np.ndarray
    affinity: np.ndarray  # log(pairs seen / pairs by chance)
    affinity_without_own: np.ndarray  # the same with one pair less: a row is no witness for itself
    leads_to: np.ndarray  # P(label | companion), above chance
    follows_from: np.ndarray  # P(companion | label), above chance

    @classmethod
    def of(cls, tags: scipy.sparse.csr_array) -> "Companions":
        tags, rows = tags.astype(np.float32), tags.shape[0]
        totals = tags.sum(0)
        labels = np.argsort(-totals, kind="stable")[:_COMPANION_LABELS]
        pairs = (tags[:, labels].T @ tags).toarray()
        chance = np.outer(totals[labels], totals / rows)
        excess = np.maximum(pairs - chance, 0)
        tables = np.stack(
            [
                np.log((pairs + _CHANCE_PAIRS) / (chance + _CHANCE_PAIRS)),
                np.log((pairs - 1 + _CHANCE_PAIRS) / (chance + _CHANCE_PAIRS)),
                excess / (totals[labels, None] + _CHANCE_PAIRS),
                excess / (totals + _CHANCE_PAIRS),
            ]
        )
        tables[:, np.arange(len(labels)), labels] = 0
        return cls(labels, *tables)

    def support(self, tags: Tags) -> Float[np.ndarray, "rows labels"]:
        """How well each label goes with the row's other tags."""
        present = scipy.sparse.csr_array(tags[:, self.labels])
        total = np.where(tags, present @ self.affinity_without_own, present @ self.affinity)
        return total / np.sqrt(np.maximum(tags.sum(1, keepdims=True) - tags, 1), dtype=np.float32)

    def dragging(self, tags: Tags) -> list[np.ndarray]:
        """How far the row's other tags would bring in each label, and how far it them."""
        present = scipy.sparse.csr_array(tags[:, self.labels])
        return [present @ self.leads_to, present @ self.follows_from]


class Summary(NamedTuple):
    """A matrix's centred columns, or its leading principal components, at a length near 1."""

    axes: Any
    mean: np.ndarray
    length: float

    @classmethod
    def of_tags(cls, tags: Tags) -> "Summary":
        return cls._of(scipy.sparse.csr_array(tags, dtype=np.float32), _TAG_SUMMARY, _TAG_SUMMARY)

    @classmethod
    def of_features(cls, features: Any) -> "Summary":
        return cls._of(_flat(features), _FEATURE_SUMMARY, _FEATURE_SUMMARY // 4)

    @classmethod
    def _of(cls, matrix: Any, widest: int, components: int) -> "Summary":
        from sklearn.utils.extmath import randomized_svd

        axes = np.eye(min(matrix.shape[1], widest), dtype=np.float32)
        if matrix.shape[1] > widest:
            used = np.flatnonzero(abs(matrix).sum(0))  # few, in a sample of wide sparse rows
            axes = np.zeros(
                (matrix.shape[1], min(components, matrix.shape[0], len(used))), np.float32
            )
            if len(used):
                axes[used] = randomized_svd(
                    matrix[:, used], axes.shape[1], n_iter=2, random_state=0
                )[2].T
        projected = matrix @ axes
        return cls(axes, projected.mean(0), float(np.sqrt(projected.var(0).sum())) + 1e-6)

    def __call__(self, matrix: Any) -> Float[np.ndarray, "rows components"]:
        return (_flat(matrix) @ self.axes - self.mean) / self.length


def _flat(matrix: Any) -> Any:
    return matrix.reshape(matrix.shape[0], -1).astype(np.float32, copy=False)
