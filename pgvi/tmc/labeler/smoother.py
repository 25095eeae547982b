"""q(y): a chain of labels along each of a few curves through the sites.

A sequence has one curve, and its smoothing is exact. An image has four: its rows, its columns and
both diagonals. Each is smoothed exactly in turn, given what the others say of its sites.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from pgvi.tmc.exact import Chain
from pgvi.tmc.loops import fold, fused_scan
from pgvi.tmc.smoothing import fix_known
from pgvi.tmc.transitions import Switches

# The step from a site to the next along each curve, by the number of grid axes.
DIRECTIONS = {1: ((1,),), 2: ((0, 1), (1, 0), (1, 1), (1, -1))}
# An image's curves are smoothed side by side, in pieces of this length.
PIECE = 256
_SWEEPS = 3
# The log-odds that all of a site's links can add up to, well inside the range of float32.
_LARGEST_PULL = 60.0


class Field(NamedTuple):
    """All that q needs to know of some sites, which may come from several sequences or images.

    `order` lists the sites as each curve visits them, and `place` is its inverse. `strength` and
    `contrasts` describe the link from each visit to the next; a curve jumps where strength is 0.
    """

    sources: Any  # (sources, classes, sites): log-evidence of each kind
    labels: Any  # (sites,): -1 where unknown
    order: Any  # (curves, sites)
    place: Any  # (curves, sites)
    strength: Any  # (curves, sites)
    contrasts: Any  # (contrasts, curves, sites)


def trace_curves(
    shape: tuple[int, ...],
) -> tuple[Int[np.ndarray, "curves sites"], Float[np.ndarray, "curves sites"]]:
    """The `order` and `strength` of the curves through a grid."""
    sites = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    orders, strengths = [], []
    for direction in DIRECTIONS[len(shape)]:
        strength = np.zeros(shape, np.float32)
        ends = zip(direction, shape, strict=True)
        inside = tuple(slice(max(-by, 0), size - max(by, 0)) for by, size in ends)
        strength[inside] = 1 / np.linalg.norm(direction)
        order = sites
        if len(shape) == 2 and direction[0]:
            rows, columns = np.ogrid[: shape[0], : shape[1]]
            order = sites[rows, (columns + direction[1] * rows) % shape[1]].T
        orders.append(order.ravel())
        strengths.append(strength.ravel()[orders[-1]])
    return np.stack(orders), np.stack(strengths)


def _weigh(
    weights: Float[ArrayLike, " weights"], field: Field
) -> tuple[Float[Array, "classes sites"], Float[Array, "curves sites"]]:
    """Each site's log-evidence, and the extra weight of keeping the label over each link.

    `weights` holds the logarithm of each source's weight, the stickiness, and each contrast's gain.
    """
    weights, count = jnp.asarray(weights), len(field.sources)
    evidence = sum(jnp.exp(weights[at]) * field.sources[at] for at in range(count))
    change = sum(weights[count + 1 + at] * part for at, part in enumerate(field.contrasts))
    bonus = field.strength * jax.nn.softplus(weights[count] - change)
    keep = jnp.expm1(jnp.minimum(bonus, _LARGEST_PULL / (2 * len(field.order))))
    return fix_known(evidence[None], field.labels[None])[0], keep


def as_chain(weights: Float[ArrayLike, " weights"], field: Field) -> Chain:
    """A sequence's q in the framework's form, for `smooth`, `best_path` and `log_likelihood`."""
    evidence, keep = _weigh(weights, field)
    return Chain(jnp.zeros(len(evidence)), Switches(jnp.log(keep[0, :-1]), 0.0), evidence.T)


def _messages(
    evidence: Float[Array, "steps classes *chains"], keep: Float[Array, "steps *chains"]
) -> Float[Array, "steps classes *chains"]:
    """What the rest of its chain says of each step: `smooth`'s past times its future.

    Every class can always be entered, so a message lies between 1 and 1 + keep. Plain products are
    therefore safe here, and on an image's curves they are 20 times faster than `smooth`.
    """

    def step(_: None, carried: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        belief = carried * inputs[0]
        return 1 + belief * (inputs[1] / fold(jnp.add, belief, 0)), carried

    start = jnp.ones_like(evidence[0])
    _, past = fused_scan(step, None, start, (evidence, keep))
    _, future = fused_scan(step, None, start, (evidence, jnp.roll(keep, 1, 0)), reverse=True)
    return past * future


def _exchange(evidence: Array, keep: Array, field: Field, turn: Array, heard: Array) -> Array:
    """Smooth one of an image's curves, with the other curves' messages as part of its evidence."""
    curve = turn % len(heard)
    others = [jnp.where(curve == other, 1, said) for other, said in enumerate(heard)]
    cavity = reduce(jnp.multiply, others, evidence)
    visits = field.order[curve].reshape(-1, PIECE).T
    along = cavity.at[:, visits].get(mode="promise_in_bounds").swapaxes(0, 1)
    said = _messages(along, keep[curve].reshape(-1, PIECE).T)
    piece, step = jnp.divmod(field.place[curve], PIECE)
    return heard.at[curve].set(said.at[step, :, piece].get(mode="promise_in_bounds").T)


@jax.jit
def log_posterior(
    weights: Float[ArrayLike, " weights"], field: Field
) -> Float[Array, "classes sites"]:
    """log q(y[site]), with the known labels fixed.

    A labelling's log-weight is the weighted sum of the sources at its sites plus, for each link
    whose two labels agree, strength * softplus(stickiness - gains · contrasts).
    """
    evidence, keep = _weigh(weights, field)
    evidence = jnp.exp(evidence - fold(jnp.maximum, evidence, 0))
    if len(keep) == 1:
        belief = evidence * _messages(evidence.T, keep[0]).T
    else:
        silence = jnp.ones((len(keep), *evidence.shape), evidence.dtype)
        exchange = partial(_exchange, evidence, keep, field)
        heard = jax.lax.fori_loop(0, _SWEEPS * len(keep), exchange, silence)
        belief = reduce(jnp.multiply, heard, evidence)
    return jnp.log(jnp.maximum(belief / fold(jnp.add, belief, 0), 1e-30))
