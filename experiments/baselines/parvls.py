"""PARVLS (Zhang and Fang, 2020): credible labels, then a vote of linear SVMs.

One SVM tells each pair of labels apart, and one tells each label from a virtual label that marks
the threshold. A row with the credible label c takes part in the pair (c, l) for each l that is not
its candidate. So the dual variables of all pairs fit in one rows × labels array, and all the SVMs,
23,653 of them for 217 labels, are solved together.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from experiments.baselines.credible import credible_labels
from experiments.baselines.design import Design
from experiments.baselines.proximal import accelerate
from experiments.baselines.selection import SCALINGS, Trial, best_on_validation, scaler, with_ones
from experiments.multilabel.protocol import Features, Fitted, Labels, Scores, Task
from pgvi.batches import prepare
from pgvi.sparse import SparseRows

COST = 1.0
STEPS, TOLERANCE = 300, 1e-2

Duals = Float[Array, "rows labels"]
Credible = Int[Array, " rows"]


class PairFeatures(NamedTuple):
    """Margins through every pair's weights, which take labels² × features numbers."""

    design: Design  # each row's features, moved to the block of columns of its credible label

    @classmethod
    def of(cls, features: Features, credible: np.ndarray, labels: int) -> "PairFeatures":
        entries, (rows, width) = sparse.coo_array(features), features.shape
        places = entries.row, credible[entries.row] * width + entries.col
        return cls(Design.of(sparse.csr_array((entries.data, places), (rows, labels * width))))

    def margins(self, duals: Duals, credible: Credible, sign: int) -> Duals:
        labels = duals.shape[1]
        sums = (self.design.columns @ duals).reshape(labels, -1, labels)
        return self.design.rows @ (sums + sign * sums.transpose(2, 1, 0)).reshape(-1, labels)


class PairKernel(NamedTuple):
    """The same margins through the rows' inner products, which take rows² numbers."""

    kernel: Any
    within: Any  # the kernel among rows with the same credible label, sparse

    @classmethod
    def of(cls, features: Features, credible: np.ndarray, labels: int) -> "PairKernel":
        kernel = safe_sparse_dot(features, features.T, dense_output=True)
        within = sparse.csr_array(kernel * (credible[:, None] == credible))
        return cls(kernel, SparseRows.from_scipy(within))

    def margins(self, duals: Duals, credible: Credible, sign: int) -> Duals:
        across = jax.ops.segment_sum(self.kernel * duals[:, credible], credible, duals.shape[1])
        return self.within @ duals + sign * across.T


def parvls(task: Task) -> Fitted:
    return best_on_validation(task, (_trial(task, scaling) for scaling in SCALINGS[task.search]))


def _trial(task: Task, scaling: str) -> Trial:
    scale = scaler(scaling, task.features)
    features, labels = scale(task.features), task.candidates.shape[1]
    credible = np.asarray(credible_labels(prepare(features), task.candidates))
    features = with_ones(features)

    signs = (credible[:, None] == np.arange(labels)).astype(np.float32) - ~task.candidates
    virtual_weights, virtual_accuracy = map(np.asarray, train_virtual(Design.of(features), signs))

    tagged = np.flatnonzero(credible >= 0)
    support, credible = features[tagged], credible[tagged]
    form = PairKernel if len(tagged) ** 2 < labels**2 * features.shape[1] else PairFeatures
    duals, accuracy = train_pairs(
        form.of(support, credible, labels), credible, ~task.candidates[tagged]
    )

    def predict(rows: Features) -> tuple[Scores, Labels]:
        rows = with_ones(scale(rows))
        kernel = safe_sparse_dot(rows, support.T, dense_output=True)
        above = rows @ virtual_weights > 0
        votes = np.asarray(_pair_votes(kernel, duals, credible, accuracy))
        votes = np.ceil(votes + above * virtual_accuracy)
        return votes, votes > np.ceil(~above @ virtual_accuracy)[:, None]

    return {"scaling": scaling}, Fitted(predict)


def _solve(margins: Callable[[Duals], Duals], bounds: Duals, active: Bool[Array, "..."]) -> Duals:
    """Hinge-loss SVMs in the dual; `bounds` are the absolute row sums of their Hessians."""

    def descend(duals: Duals) -> Duals:
        return jnp.where(active, jnp.clip(duals + (1 - margins(duals)) / bounds, 0, COST), 0)

    return accelerate(descend, jnp.zeros_like(bounds), STEPS, TOLERANCE)


@jax.jit
def train_virtual(
    design: Design, signs: Duals
) -> tuple[Float[Array, "features labels"], Float[Array, " labels"]]:
    """The weights and training accuracy of an SVM for each column of signs; 0 leaves a row out."""

    def margins(duals: Duals, design: Design = design, signs: Duals = signs) -> Duals:
        return signs * (design.rows @ (design.columns @ (signs * duals)))

    active = signs != 0
    bounds = margins(jnp.ones_like(signs), *jax.tree.map(jnp.abs, (design, signs)))
    duals = _solve(margins, bounds, active)
    accuracy = jnp.sum(margins(duals) > 0, axis=0) / jnp.maximum(active.sum(axis=0), 1)
    two_sided = jnp.any(signs > 0, axis=0) & jnp.any(signs < 0, axis=0)
    return design.columns @ (signs * duals), accuracy * two_sided


@jax.jit
def train_pairs(
    form: PairFeatures | PairKernel, credible: Credible, active: Bool[Array, "rows labels"]
) -> tuple[Duals, Float[Array, "labels labels"]]:
    """The dual variables and training accuracy of every pair's SVM."""

    def count(marks: Bool[Array, "rows labels"]) -> Float[Array, "labels labels"]:
        return jax.ops.segment_sum(marks.astype(jnp.float32), credible, marks.shape[1])

    bounds = jax.tree.map(jnp.abs, form).margins(active.astype(jnp.float32), credible, 1)
    duals = _solve(lambda duals: form.margins(duals, credible, -1), bounds, active)
    sizes, right = count(active), count(active & (form.margins(duals, credible, -1) > 0))
    two_sided = (sizes > 0) & (sizes.T > 0)
    return duals, jnp.where(two_sided, (right + right.T) / (sizes + sizes.T), 0)


@jax.jit
def _pair_votes(
    kernel: Float[Array, "new rows"],
    duals: Duals,
    credible: Credible,
    accuracy: Float[Array, "labels labels"],
) -> Float[Array, "new labels"]:
    """Each pair's SVM votes for its winner, with its training accuracy as the weight."""

    def votes(products: Float[Array, " rows"]) -> Float[Array, " labels"]:
        sums = jax.ops.segment_sum(products[:, None] * duals, credible, duals.shape[1])
        return jnp.sum((sums > sums.T) * accuracy, axis=1)

    return jax.lax.map(votes, kernel)
