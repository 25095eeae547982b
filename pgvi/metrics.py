"""The five multi-label metrics, with the conventions of the field's MATLAB toolbox.

Among equal scores the higher label index ranks first. Average precision, ranking loss and
one-error are means over the proper rows, those with both a true and a false label, and are NaN
if there is none. Coverage and Hamming loss are means over all rows. Each takes one sort per row,
so memory is proportional to rows × labels.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

Labels = Shaped[ArrayLike, "rows labels"]
Scores = Float[ArrayLike, "rows labels"]
Scalar = Float[Array, ""]


@jax.jit
def average_precision(labels: Labels, scores: Scores) -> Scalar:
    """The share of true labels at or above each true label's rank, averaged."""
    ranked = _ranked_truth(labels, scores)
    precision = jnp.cumsum(ranked, axis=1) / _ranks(ranked)
    return _mean_of_proper_rows(jnp.sum(ranked * precision, axis=1) / ranked.sum(axis=1), ranked)


@jax.jit
def ranking_loss(labels: Labels, scores: Scores) -> Scalar:
    """The share of (true, false) pairs in which the true label does not score higher."""
    # Among equal scores the false labels sort first, which makes a tie a full error.
    _, ranked = jax.lax.sort((_descending(scores), _truth(labels).astype(jnp.int32)), num_keys=2)
    false_above = jnp.cumsum(1 - ranked, axis=1)
    pairs = ranked.sum(axis=1) * false_above[:, -1]
    return _mean_of_proper_rows(jnp.sum(ranked * false_above, axis=1) / pairs, ranked)


@jax.jit
def one_error(labels: Labels, scores: Scores) -> Scalar:
    """The share of rows in which no label with the top score is true."""
    truth = _truth(labels)
    hit = jnp.any(truth & (scores == jnp.max(scores, axis=1, keepdims=True)), axis=1)
    return _mean_of_proper_rows(1.0 - hit, truth)


@jax.jit
def coverage(labels: Labels, scores: Scores) -> Scalar:
    """(The worst rank of a true label − 1) / labels; a row with no true label gives −1 / labels."""
    ranked = _ranked_truth(labels, scores)
    return jnp.mean(jnp.max(ranked * _ranks(ranked), axis=1) - 1.0) / ranked.shape[1]


@jax.jit
def hamming_loss(labels: Labels, predictions: Labels) -> Scalar:
    """The share of yes-or-no predictions that are wrong."""
    return jnp.mean(_truth(labels) != _truth(predictions), dtype=jnp.float32)


@jax.jit
def multilabel_metrics(labels: Labels, scores: Scores, predictions: Labels) -> dict[str, Scalar]:
    """All five metrics, by name."""
    return {
        "average_precision": average_precision(labels, scores),
        "hamming_loss": hamming_loss(labels, predictions),
        "one_error": one_error(labels, scores),
        "coverage": coverage(labels, scores),
        "ranking_loss": ranking_loss(labels, scores),
    }


def _truth(labels: Labels) -> Bool[Array, "rows labels"]:
    return jnp.greater(labels, 0)


def _descending(scores: Scores) -> Float[Array, "rows labels"]:
    return jnp.negative(scores)


def _ranks(ranked: Shaped[Array, "rows labels"]) -> Int[Array, " labels"]:
    return jnp.arange(1, ranked.shape[1] + 1)


def _ranked_truth(labels: Labels, scores: Scores) -> Int[Array, "rows labels"]:
    """Each row's truth from rank 1 down: reversed, then sorted stably, for the rule on ties."""
    columns = (_descending(scores)[:, ::-1], _truth(labels)[:, ::-1].astype(jnp.int32))
    return jax.lax.sort(columns, num_keys=1, is_stable=True)[1]


def _mean_of_proper_rows(
    values: Float[Array, " rows"], truth: Shaped[Array, "rows labels"]
) -> Scalar:
    return jnp.mean(values, where=jnp.any(truth, axis=1) & ~jnp.all(truth, axis=1))
