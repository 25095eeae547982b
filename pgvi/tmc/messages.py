"""The sum-product recursion along a chain, in a serial and a parallel-in-time form.

Both compute, from a first message m[0],

    m[t + 1, j] = log sum_i exp(m[t, i] + log_evidence[t, i] + log_transitions[t, i, j]) - c[t]

where c[t] keeps the message near zero, and return all messages and the sum of c. No gradient
flows through c, so a message has the gradient of its unnormalised form. With `reverse` the first
message stands at the last step.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from pgvi.tmc import wide
from pgvi.tmc.loops import fold, fused_scan, log_total
from pgvi.tmc.transitions import Matrix, Switches

Messages = tuple[Float[Array, "steps classes *chains"], Float[Array, "*chains"]]

# Numbers converted at a time: few enough to stay in the cache, however long the chain.
_CHUNK_NUMBERS = 2**15
_SHORTEST_CHUNK = 256
# Stands for log 0 where a derivative is taken, since -inf - -inf is not a number.
_LOG_ZERO = -1e30


def _floored(tree: Any) -> Any:
    return jax.tree.map(lambda values: jnp.maximum(values, _LOG_ZERO), tree)


def split_constant(transitions: Matrix | Switches) -> tuple[Any, Any]:
    """The transitions as (shared by all steps, None) or (None, one for each step)."""
    if len(jax.tree.leaves(transitions)[0]) == 1:
        return jax.tree.map(lambda values: values[0], transitions), None
    return None, transitions


def _advance(shared: Any, message: wide.Wide, inputs: tuple[wide.Wide, Any]) -> tuple[Any, Any]:
    evidence, transitions = inputs
    pushed = (shared or transitions).push_wide(wide.multiply(message, evidence))
    message, scale = wide.rescale(pushed)
    return message, (message, scale)


def _run_chunk(
    first: Array, transitions: Any, log_evidence: Array, reverse: bool
) -> tuple[Array, Array]:
    """The message after each row of evidence, and the constant taken out of it."""
    peak = _floored(fold(jnp.maximum, log_evidence, 1))
    shared, per_step = split_constant(jax.tree.map(wide.from_log, transitions))
    inputs = wide.from_log(log_evidence - peak), per_step
    _, (messages, scales) = fused_scan(
        _advance, shared, wide.from_log(first), inputs, reverse=reverse
    )
    return wide.to_log(messages), wide.exponent_to_log(scales, first.dtype) + peak[:, 0]


@partial(jax.custom_jvp, nondiff_argnums=(3,))
def serial_messages(
    first: Float[Array, "classes *chains"],
    transitions: Matrix | Switches,
    log_evidence: Float[Array, "steps classes *chains"],
    reverse: bool,
) -> Messages:
    """Step by step, in chunks, with no memory beyond the result."""
    pairs = len(log_evidence) - 1
    per_step = split_constant(transitions)[1]
    numbers = max(math.prod(part.shape[1:]) for part in jax.tree.leaves((log_evidence, per_step)))
    chunks = math.ceil(pairs / max(_SHORTEST_CHUNK, _CHUNK_NUMBERS // numbers))
    size = math.ceil(pairs / chunks)

    def fill(chunk: Any, filled: tuple[Array, Array]) -> tuple[Array, Array]:
        # The last chunk overlaps the one before it, so that nothing needs padding.
        start = jnp.minimum(chunk * size, pairs - size)
        start = pairs - size - start if reverse else start
        take = partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=size)
        messages, constants = _run_chunk(
            lax.dynamic_index_in_dim(filled[0], start + size * reverse, keepdims=False),
            jax.tree.map(take, per_step) or transitions,
            take(log_evidence, start_index=start + reverse),
            reverse,
        )
        is_new = jnp.arange(size)[:: -1 if reverse else 1] >= (chunk + 1) * size - pairs
        constant = jnp.where(is_new, constants.T, 0).T.sum(axis=0)
        return (
            lax.dynamic_update_slice_in_dim(filled[0], messages, start + (not reverse), 0),
            lax.dynamic_update_index_in_dim(filled[1], constant, chunk, 0),
        )

    messages = jnp.broadcast_to(first, log_evidence.shape)
    constants = jnp.zeros((chunks, *first.shape[1:]), first.dtype)
    messages, constants = lax.fori_loop(0, chunks, fill, (messages, constants))
    return messages, constants.sum(axis=0)


def _for_each_step(transitions: Any, pairs: int) -> Any:
    return jax.tree.map(lambda part: jnp.broadcast_to(part, (pairs, *part.shape[1:])), transitions)


@serial_messages.defjvp
def _serial_messages_jvp(reverse: bool, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """All steps are linearised at once; only a linear recursion is left to scan."""
    _, transitions, log_evidence = primals
    d_first, d_transitions, d_evidence = tangents
    messages, constant = serial_messages(*primals, reverse)
    sources = slice(1, None) if reverse else slice(None, -1)

    def linearise(source: Array, weights: Any, d_source: Array, d_weights: Any) -> tuple[Any, Any]:
        source, weights = _floored((source, weights))
        _, direct = jax.jvp(lambda part: part.push_log(source), (weights,), (d_weights,))
        push = jax.linearize(weights.push_log, source)[1]
        return push, push(d_source) + direct

    def step(d_message: Array, inputs: tuple[Any, Array]) -> tuple[Array, Array]:
        d_message = inputs[0](d_message) + inputs[1]
        return d_message, d_message

    transitions, d_transitions = _for_each_step((transitions, d_transitions), len(messages) - 1)
    linear_steps = jax.vmap(linearise)(
        (messages + log_evidence)[sources], transitions, d_evidence[sources], d_transitions
    )
    _, d_rest = lax.scan(step, d_first, linear_steps, reverse=reverse)
    d_messages = jnp.concatenate([d_rest, d_first[None]] if reverse else [d_first[None], d_rest])
    return (messages, constant), (d_messages, jnp.zeros_like(constant))


def parallel_messages(
    first: Float[Array, "classes *chains"],
    transitions: Matrix | Switches,
    log_evidence: Float[Array, "steps classes *chains"],
    reverse: bool,
) -> Messages:
    """In a depth of log(steps), by multiplying the steps' matrices in pairs."""

    def rescaled(matrices: Array, constants: Array | float) -> tuple[Array, Array]:
        peak = lax.stop_gradient(matrices.max(axis=(1, 2)))
        return _floored(matrices - peak[:, None, None]), constants + peak

    def multiply(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
        product = log_total(left[0][:, :, :, None] + right[0][:, None], 2)[:, :, 0]
        return rescaled(product, left[1] + right[1])

    order = slice(None, None, -1 if reverse else 1)
    dense = jax.vmap(lambda step: step.dense(len(first)))(_floored(transitions))
    start = jnp.broadcast_to(first, (1, len(first), *first.shape))
    matrices = jnp.concatenate([start, log_evidence[order][:-1, :, None] + dense[order]])
    products, constants = lax.associative_scan(multiply, rescaled(_floored(matrices), 0.0))
    return jax.tree.map(
        lambda values: jnp.where(values < _LOG_ZERO / 2, -jnp.inf, values),
        (products[order, 0], constants[-1]),
    )
