"""Exact inference in a chain of labels.

A path y has the log-weight

    log_initial[y[0]] + sum_t log_transitions[t, y[t], y[t + 1]] + sum_t log_evidence[t, y[t]]

`log_transitions` is one matrix, a matrix for each pair of neighbouring steps, or `Switches`. Rows
are the class left and need not sum to one. Any entry may be -inf; if no path is possible, so is
the log-likelihood. Zero log-evidence under normalised transitions pads the end of a chain.

Several chains go through `vmap`, or on trailing axes, which is faster on a CPU.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from pgvi.errors import InputError
from pgvi.tmc.loops import fold, fused_scan, log_total
from pgvi.tmc.messages import messages_along, split_constant
from pgvi.tmc.transitions import Matrix, Switches

_LONG_CHAIN = 1024

Transitions = (
    Float[Array, "classes classes"] | Float[Array, "pairs classes classes *#chains"] | Switches
)


class Smoothed(NamedTuple):
    """The posterior of each label, and the two messages that it is made of.

    `log_past` is log p(y[t] | evidence before t) and `log_future` is log p(evidence after t |
    y[t]), each up to a constant per step. Their sum predicts a step from all the others. All
    three arrays have the shape of the evidence.
    """

    log_likelihood: Array
    log_probabilities: Array
    log_past: Array
    log_future: Array


def fix_known(
    log_evidence: Float[ArrayLike, "steps classes *chains"], labels: Int[ArrayLike, "steps *chains"]
) -> Float[Array, "steps classes *chains"]:
    """Rule out every other class at the steps whose label is known (not -1)."""
    labels = jnp.expand_dims(labels, 1)
    classes = jax.lax.broadcasted_iota(jnp.int32, jnp.shape(log_evidence), 1)
    return jnp.where((labels < 0) | (labels == classes), log_evidence, -jnp.inf)


def _prepare(log_initial: Array, log_transitions: Any, log_evidence: Array) -> tuple[Array, Any]:
    """Give both the evidence's type and trailing axes, and the transitions an axis of steps."""
    if log_evidence.ndim < 2 or not log_evidence.size:
        raise InputError(f"the evidence has shape {log_evidence.shape}, not (steps, classes)")
    if not jnp.issubdtype(log_evidence.dtype, jnp.floating):
        raise InputError(f"the evidence must be floating-point, not {log_evidence.dtype}")
    steps, classes, *chains = log_evidence.shape

    def stacked(values: Any, class_axes: int) -> Array:
        values = jnp.asarray(values, log_evidence.dtype)
        if values.ndim == class_axes:
            values = values.reshape(1, *values.shape, *[1] * len(chains))
        elif len(values) != steps - 1:
            raise InputError(f"{steps} steps have {steps - 1} transitions, not {len(values)}")
        if values.shape[1 : 1 + class_axes] != (classes,) * class_axes:
            raise InputError(f"{classes} classes need transitions of {classes}×{classes}")
        # Transitions that several chains share may lack their axes.
        return values.reshape(values.shape + (1,) * (1 + class_axes + len(chains) - values.ndim))

    first = jnp.broadcast_to(log_initial.T, (*chains[::-1], classes)).T.astype(log_evidence.dtype)
    if isinstance(log_transitions, Switches):
        parts = [stacked(part, 0) for part in log_transitions]
        return first, Switches(*jnp.broadcast_arrays(*parts))
    return first, Matrix(stacked(log_transitions, 2))


@partial(jax.jit, static_argnames="parallel")
def smooth(
    log_initial: Float[Array, " classes"] | Float[Array, "classes *chains"],
    log_transitions: Transitions,
    log_evidence: Float[Array, "steps classes *chains"],
    *,
    parallel: bool | None = None,
) -> Smoothed:
    """The log-likelihood and p(y[t] | all evidence), differentiable in every argument.

    `parallel` does `classes` + 1 times the work in a depth of log(steps), and is the default for a
    long chain on an accelerator. Under `jit`, what the caller leaves unused is not computed.
    """
    first, transitions = _prepare(log_initial, log_transitions, log_evidence)
    past, constant, future = first[None], jnp.zeros_like(first[0]), jnp.zeros_like(first)[None]
    if len(log_evidence) > 1:
        if parallel is None:
            parallel = jax.default_backend() != "cpu" and len(log_evidence) >= _LONG_CHAIN
        past, constant = messages_along(first, transitions, log_evidence, False, parallel)
        future, _ = messages_along(future[0], transitions.reversed(), log_evidence, True, parallel)
    joint = past + future + log_evidence
    # Without the first shift, large evidence would round the normaliser away.
    joint -= fold(jnp.maximum, jax.lax.stop_gradient(joint), 1)
    return Smoothed(
        log_likelihood=constant + log_total(past[-1] + log_evidence[-1], 0)[0],
        log_probabilities=joint - jnp.log(fold(jnp.add, jnp.exp(joint), 1)),
        log_past=past,
        log_future=future,
    )


@jax.jit
def log_likelihood(
    log_initial: Float[Array, " classes"] | Float[Array, "classes *chains"],
    log_transitions: Transitions,
    log_evidence: Float[Array, "steps classes *chains"],
) -> Float[Array, "*chains"]:
    """The logarithm of the summed weight of all paths, by the forward pass alone."""
    return smooth(log_initial, log_transitions, log_evidence).log_likelihood


@jax.jit
def best_path(
    log_initial: Float[Array, " classes"],
    log_transitions: Transitions,
    log_evidence: Float[Array, "steps classes"],
) -> Int[Array, " steps"]:
    """The path of the greatest weight (Viterbi), for one chain."""
    first, transitions = _prepare(log_initial, log_transitions, log_evidence)
    classes = len(first)

    def extend(shared: Any, best: Array, inputs: tuple[Array, Any]) -> tuple[Array, Array]:
        evidence, own = inputs
        weights = (best - best.max())[:, None] + (shared or own).dense(classes)
        origins = weights.argmax(axis=0).astype(jnp.uint8 if classes <= 256 else jnp.int32)
        return weights.max(axis=0) + evidence, origins

    def retrace(label: Array, origins: Array) -> tuple[Array, Array]:
        return origins[label].astype(label.dtype), label

    shared, per_step = split_constant(transitions)
    arguments = shared, first + log_evidence[0], (log_evidence[1:], per_step)
    best, origins = fused_scan(extend, *jax.lax.stop_gradient(arguments))
    start, rest = jax.lax.scan(retrace, best.argmax(), origins, reverse=True)
    return jnp.concatenate([start[None], rest])
