"""q(y): a chain of labels along each of a few curves through the sites.

A sequence has one curve, and its smoothing is exact. An image has four: its rows, its columns and
both diagonals. Each is smoothed exactly in turn, given what the others say of its sites.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from pgvi.compiling import hasty_jit
from pgvi.tmc.exact import Chain
from pgvi.tmc.loops import fold, fused_scan
from pgvi.tmc.smoothing import fix_known
from pgvi.tmc.transitions import Switches

# The step from a site to the next along each curve, by the number of grid axes.
DIRECTIONS = {1: ((1,),), 2: ((0, 1), (1, 0), (1, 1), (1, -1))}
# An image's curves are smoothed side by side in pieces of this length, which hand their messages
# on from one sweep to the next. A power of two would make every gather miss the cache.
PIECE = 129
_SWEEPS = 3
# The log-odds that all of a site's links can add up to, well inside the range of float32.
_LARGEST_PULL = 60.0


class Field(NamedTuple):
    """All that q needs to know of some sites, which may come from several sequences or images.

    The first curve visits the sites in their own order. For each visit of a curve, `hops` says when
    the curve before it was at that site. `strength` and `contrasts` describe the link from each
    visit to the next; a curve jumps where strength is 0.
    """

    sources: Any  # (sources, classes, sites): log-evidence of each kind
    labels: Any  # (sites,): -1 where unknown
    hops: Any  # (curves, sites)
    strength: Any  # (curves, sites)
    contrasts: Any  # (contrasts, curves, sites)


def trace_curves(
    shape: tuple[int, ...],
) -> tuple[Int[np.ndarray, "curves sites"], Float[np.ndarray, "curves sites"]]:
    """The sites of a grid as each curve visits them, and the `strength` of its links."""
    sites = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    orders, strengths = [], []
    for direction in DIRECTIONS[len(shape)]:
        strength = np.zeros(shape, np.float32)
        ends = zip(direction, shape, strict=True)
        inside = tuple(slice(max(-by, 0), size - max(by, 0)) for by, size in ends)
        strength[inside] = 1 / np.abs(direction).sum()
        order = sites
        if len(shape) == 2 and direction[0]:
            rows, columns = np.ogrid[: shape[0], : shape[1]]
            order = sites[rows, (columns + direction[1] * rows) % shape[1]].T
        orders.append(order.ravel())
        strengths.append(strength.ravel()[orders[-1]])
    return np.stack(orders), np.stack(strengths)


def to_hops(order: Int[np.ndarray, "curves sites"]) -> Int[np.ndarray, "curves sites"]:
    hops, when = np.empty_like(order), np.empty_like(order[0])
    for curve, visits in enumerate(order):
        when[order[curve - 1]] = np.arange(len(visits))
        hops[curve] = when[visits]
    return hops


def to_order(hops: Int[np.ndarray, "curves sites"]) -> Int[np.ndarray, "curves sites"]:
    own = np.arange(hops.shape[1], dtype=hops.dtype)
    return np.stack([*itertools.accumulate(hops[1:], np.take, initial=own)])


def _weigh(
    weights: Float[ArrayLike, " weights"], field: Field
) -> tuple[Float[Array, "classes sites"], Float[Array, "curves sites"]]:
    """Each site's log-evidence, and the extra weight of keeping the label over each link.

    `weights` holds the logarithm of each source's weight, the stickiness, and each contrast's gain.
    """
    weights, count = jnp.asarray(weights), len(field.sources)
    evidence = jnp.asarray(sum(jnp.exp(weights[at]) * field.sources[at] for at in range(count)))
    change = sum(weights[count + 1 + at] * part for at, part in enumerate(field.contrasts))
    pull = jnp.minimum(weights[count] - change, _LARGEST_PULL / (2 * len(field.hops)))
    keep = field.strength * jnp.exp(pull)
    return fix_known(evidence[None], field.labels[None])[0], keep


def as_chain(weights: Float[ArrayLike, " weights"], field: Field) -> Chain:
    """A sequence's q in the framework's form, for `smooth`, `best_path` and `log_likelihood`."""
    evidence, keep = _weigh(weights, field)
    return Chain(jnp.zeros(len(evidence)), Switches(jnp.log(keep[0, :-1]), 0.0), evidence.T)


def _messages(
    evidence: Float[Array, "steps classes *chains"],
    keep: Float[Array, "steps *chains"],
    ends: Float[Array, "2 classes *chains"],
) -> tuple[Float[Array, "steps classes *chains"], Float[Array, "2 classes *chains"]]:
    """What the rest of its chain says of each step: `smooth`'s past times its future.

    `ends` holds the message into the first step, and the belief from beyond the last. The same two
    are returned for the neighbouring pieces of the chain.

    Every class can always be entered, so a message lies between 1 and 1 + keep. Plain products are
    therefore safe here, and much faster than `smooth`, which must survive hard zeros.
    """

    def forward(_: None, message: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        belief = message * inputs[0]
        return 1 + belief * (inputs[1] / fold(jnp.add, belief, 0)), message

    def backward(_: None, beyond: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        message = 1 + beyond * inputs[1]
        belief = message * inputs[0]
        return belief / fold(jnp.add, belief, 0), message

    onward, past = fused_scan(forward, None, ends[0], (evidence, keep))
    back, future = fused_scan(backward, None, ends[1], (evidence, keep), reverse=True)
    return past * future, jnp.stack([onward, back])


def _exchange(
    evidence: Float[Array, "classes sites"],
    keep: Float[Array, "curves sites"],
    hops: Int[Array, "curves sites"],
) -> Float[Array, "classes sites"]:
    """Smooth each of an image's curves in turn, with the others' messages added to its evidence."""
    curves, classes, pieces = len(hops), len(evidence), hops.shape[1] // PIECE

    def in_pieces(values: Array) -> Array:
        return values.reshape(len(values), pieces, PIECE).transpose(2, 0, 1)

    piece, step = jax.lax.div(hops, np.int32(PIECE)), jax.lax.rem(hops, np.int32(PIECE))
    origins, keep = in_pieces(step * (classes * pieces) + piece), in_pieces(keep)
    of_class = pieces * np.arange(classes, dtype=np.int32)[:, None]

    def smooth_one(turn: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        belief, heard, ends = state
        curve = (turn + 1) % curves
        along = belief.ravel().at[origins[:, curve, None] + of_class]
        others = along.get(mode="promise_in_bounds", wrap_negative_indices=False) / heard[curve]
        said, left = _messages(others, keep[:, curve], ends[curve])
        handed_on = jnp.stack([jnp.roll(left[0], 1, -1), jnp.roll(left[1], -1, -1)])
        return others * said, heard.at[curve].set(said), ends.at[curve].set(handed_on)

    heard = jnp.ones((curves, PIECE, classes, pieces), evidence.dtype)
    silence = jnp.zeros((curves, 2, classes, pieces), evidence.dtype).at[:, 0].set(1)
    start = in_pieces(evidence), heard, silence
    belief, *_ = jax.lax.fori_loop(0, _SWEEPS * curves, smooth_one, start)
    return belief.transpose(1, 2, 0).reshape(classes, -1)


@hasty_jit()
def log_posterior(
    weights: Float[ArrayLike, " weights"], field: Field
) -> Float[Array, "classes sites"]:
    """log q(y[site]), with the known labels fixed.

    A labelling's log-weight is the weighted sum of the sources at its sites plus, for each link
    whose two labels agree, log(1 + strength * exp(stickiness - gains · contrasts)).
    """
    evidence, keep = _weigh(weights, field)
    evidence = jnp.exp(evidence - fold(jnp.maximum, evidence, 0))
    if len(keep) == 1:
        ends = jnp.ones((2, len(evidence)), evidence.dtype)
        belief = evidence * _messages(evidence.T, keep[0], ends)[0].T
    else:
        belief = _exchange(evidence, keep, field.hops)
    return jnp.log(jnp.maximum(belief / fold(jnp.add, belief, 0), 1e-30))
