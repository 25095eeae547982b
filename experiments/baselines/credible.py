"""The first stage of PARVLS: one credible label for each row, by label propagation."""

from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from experiments.baselines.proximal import accelerate
from experiments.multilabel.protocol import Labels
from pgvi.sparse import SparseRows, dense

NEIGHBOURS = 10
PROPAGATION_WEIGHT = 0.95
_ROWS_AT_ONCE = 64

Rows: TypeAlias = Float[Array, "rows features"] | SparseRows
Neighbours = Int[Array, "rows neighbours"]
PerNeighbour = Float[Array, "rows neighbours"]
Confidences = Float[Array, "rows labels"]


@jax.jit
def credible_labels(features: Rows, candidates: Labels) -> Int[Array, " rows"]:
    """The candidate that a row's neighbours believe most, or -1 where a row has none.

    The paper also keeps any candidate that has 0.9 of the row's votes, but only the best one can.
    """
    neighbours, distances, weights = neighbourhoods(features)
    confidences = propagate(neighbours, weights, jnp.asarray(candidates, jnp.float32))
    votes = _mix(confidences, neighbours, 1 - _shares(distances))
    # Where no neighbour believes any candidate, the row's own confidence decides.
    best = jnp.argmax(jnp.where(candidates, votes + 1e-6 * confidences, -1), axis=1)
    return jnp.where(jnp.any(candidates, axis=1), best, -1)


def neighbourhoods(features: Rows) -> tuple[Neighbours, PerNeighbour, PerNeighbour]:
    """Each row's nearest other rows, their distances, and their shares in its best mixture."""
    count = features.shape[0]
    wanted = min(NEIGHBOURS, count - 1)
    blocks = jnp.arange(count + -count % _ROWS_AT_ONCE).reshape(-1, _ROWS_AT_ONCE) % count
    squares = jax.lax.map(lambda rows: jnp.sum(dense(features[rows]) ** 2, axis=1), blocks)
    squares = squares.ravel()[:count]

    def one_block(rows: Int[Array, " block"]) -> tuple[Array, ...]:
        block = dense(features[rows])
        products = (features @ block.T).T
        closeness = (2 * products - squares).at[jnp.arange(len(rows)), rows].set(-jnp.inf)
        closeness, nearest = jax.lax.top_k(closeness, wanted)
        around = dense(features[nearest.ravel()]).reshape(*nearest.shape, -1)
        gram = jnp.einsum("bmf,bnf->bmn", around, around)
        distances = jnp.sqrt(jnp.maximum(squares[rows, None] - closeness, 0))
        return nearest, distances, gram, jnp.take_along_axis(products, nearest, axis=1)

    found = jax.lax.map(one_block, blocks)
    nearest, distances, gram, pull = (part.reshape(-1, *part.shape[2:])[:count] for part in found)

    def descend(weights: PerNeighbour) -> PerNeighbour:
        slope = jnp.sum(gram * weights[:, None, :], axis=2) - pull
        return jnp.maximum(weights - slope / (jnp.abs(gram).sum(axis=2) + 1e-12), 0)

    # Non-negative least squares of each row on its neighbours.
    return nearest, distances, _shares(accelerate(descend, jnp.zeros_like(pull), 200, 1e-4))


def propagate(
    neighbours: Neighbours, weights: PerNeighbour, candidates: Confidences
) -> Confidences:
    """Mix each row's confidences with its neighbours', within its candidates, until they settle."""
    start = _shares(candidates)

    def spread(state: tuple[Array, ...]) -> tuple[Array, ...]:
        count, old, _ = state
        mixed = _mix(old, neighbours, weights)
        new = _shares((PROPAGATION_WEIGHT * mixed + (1 - PROPAGATION_WEIGHT) * start) * candidates)
        return count + 1, new, jnp.max(jnp.abs(new - old))

    def unsettled(state: tuple[Array, ...]) -> Array:
        return (state[0] < 1000) & (state[2] > 1e-5)

    first: tuple[Array, ...] = (jnp.int32(0), start, jnp.float32(1))
    return jax.lax.while_loop(unsettled, spread, first)[1]


def _mix(confidences: Confidences, neighbours: Neighbours, weights: PerNeighbour) -> Confidences:
    terms = (weights[:, [m]] * confidences[neighbours[:, m]] for m in range(weights.shape[1]))
    return sum(terms, jnp.zeros_like(confidences))


def _shares(values: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """Rows scaled to sum to 1; a row of zeros stays so."""
    return values / jnp.maximum(values.sum(axis=1, keepdims=True), 1e-30)
