"""Sums over the pairs of a row's labels, without a rows × labels × labels array.

The loops run over one label of the pair. Rows go last, so that each turn is vectorised over them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Batch = Float[Array, "rows labels"]
# (f_j − f_l, w_j, w_l) -> the term of the pair (j, l), element by element.
Term = Callable[[Array, Array, Array], Array]


def sum_over_partners(term: Term, scores: Batch, weights: Batch) -> Batch:
    """For each label j, the sum of `term` over all labels l, j included."""
    scores, weights = scores.T, weights.T

    def add(total: Array, partner: tuple[Array, Array]) -> tuple[Array, None]:
        return total + term(scores - partner[0], weights, partner[1]), None

    return jax.lax.scan(add, jnp.zeros_like(scores), (scores, weights))[0].T


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def pair_loss(term: Term, scores: Batch, weights: Batch) -> Float[Array, ""]:
    """The sum of `term` over a row's pairs, averaged over rows. The weights count as constant."""
    return sum_over_partners(term, scores, weights).sum(axis=1).mean()


@pair_loss.defjvp
def _pair_loss_derivative(term: Term, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """One pass for the value and slope: differentiating the loop would keep every pair."""
    scores, weights = primals[0].T, primals[1].T

    def add(totals: tuple[Array, Array], partner: tuple[Array, Array]) -> tuple[Any, Array]:
        gaps = scores - partner[0]
        values, slopes = jax.jvp(
            lambda gaps: term(gaps, weights, partner[1]), (gaps,), (jnp.ones_like(gaps),)
        )
        return (totals[0] + values, totals[1] + slopes), slopes.sum(axis=0)

    zeros = jnp.zeros_like(scores)
    (values, as_first), as_partner = jax.lax.scan(add, (zeros, zeros), (scores, weights))
    rows = scores.shape[1]
    return values.sum() / rows, jnp.vdot(as_first - as_partner, tangents[0].T) / rows
