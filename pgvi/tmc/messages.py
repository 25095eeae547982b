"""The sum-product recursion along a chain.

From a first message m[0] it computes

    m[t + 1, j] = log sum_i exp(m[t, i] + log_evidence[t, i] + log_transitions[t, i, j]) - c[t]

where c[t] keeps the message near zero, and returns all messages and the sum of c. No gradient
flows through c, so a message has the gradient of its unnormalised form. With `reverse` the first
message stands at the last step.

To be parallel in time, the steps are cut into blocks that run side by side, twice. The first run
starts from every class, and gives each block's transition matrix. Those form a shorter chain,
whose messages start the second run.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from pgvi import kernels
from pgvi.tmc import wide
from pgvi.tmc.loops import fold, fused_scan, log_total, own_kernel
from pgvi.tmc.transitions import Matrix, Switches

Messages = tuple[Float[Array, "steps classes *chains"], Float[Array, "*chains"]]

# Numbers converted at a time: few enough to stay in the cache, however long the chain.
_CHUNK_NUMBERS, _PARALLEL_CHUNK_PRODUCTS = 2**15, 2**26
_SHORTEST_CHUNK = 256
_PARALLEL_BLOCK = 32
# On a CPU, blocks fill the vector registers that few classes leave empty. Only a long chain repays
# the time that they take to compile.
_VECTOR_LANES, _MOST_CLASSES_IN_LANES, _FEWEST_STEPS_IN_LANES = 16, 3, 2**19
# Stands for log 0 where a derivative is taken, since -inf - -inf is not a number.
_LOG_ZERO = -1e30


def _floored(tree: Any) -> Any:
    return jax.tree.map(lambda values: jnp.maximum(values, _LOG_ZERO), tree)


def split_constant(transitions: Matrix | Switches) -> tuple[Any, Any]:
    """The transitions as (shared by all steps, None) or (None, one for each step)."""
    if len(jax.tree.leaves(transitions)[0]) == 1:
        return jax.tree.map(lambda values: values[0], transitions), None
    return None, transitions


def _push(message: wide.Wide, shared: Any, inputs: tuple[wide.Wide, Any]) -> wide.Wide:
    evidence, transitions = inputs
    return (shared or transitions).push_wide(wide.multiply(message, evidence))


def _widen(shared: Any, per_step: Any, log_evidence: Array) -> tuple[Any, Any, Array]:
    """The arguments of `_push` for all steps, and the peak taken out of each step's evidence."""
    peak = _floored(fold(jnp.maximum, log_evidence, 1))
    shared, inputs = jax.tree.map(wide.from_log, (shared, (log_evidence - peak, per_step)))
    return shared, inputs, peak[:, 0]


def _run(
    first: Array, shared: Any, per_step: Any, log_evidence: Array, counted: Any
) -> tuple[Array, Array]:
    """The message after each row of evidence, and the constant taken out of the `counted` first."""

    def step(shared: Any, message: wide.Wide, inputs: Any) -> tuple[wide.Wide, Any]:
        message, scale = wide.rescale(_push(message, shared, inputs))
        return message, (message, scale)

    shared, inputs, peak = _widen(shared, per_step, log_evidence)
    _, (messages, scales) = fused_scan(step, shared, wide.from_log(first), inputs)
    constants = wide.exponent_to_log(scales, first.dtype) + peak
    is_counted = lax.broadcasted_iota(jnp.int32, peak.shape, 0) < counted
    return wide.to_log(messages), jnp.where(is_counted, constants, 0).sum(axis=0)


def _cross(shared: Any, per_step: Any, log_evidence: Array) -> Array:
    """The weight of all steps together, (entered, left, *chains), up to a constant for a chain."""
    _, classes, *chains = log_evidence.shape
    shared, inputs, _ = _widen(shared, per_step, log_evidence)

    def step(shared: Any, carry: Any, inputs: Any) -> tuple[Any, None]:
        matrix, scale = wide.rescale(carry[0])
        from_each = jax.tree.map(partial(jnp.expand_dims, axis=-1 - len(chains)), (shared, inputs))
        return (_push(matrix, *from_each), carry[1] + (scale - fold(jnp.maximum, scale, 0))), None

    identity = jnp.log(jnp.eye(classes, dtype=log_evidence.dtype))
    identity = jnp.broadcast_to(identity, (*chains[::-1], classes, classes)).T
    start = wide.from_log(identity), jnp.zeros_like(identity[0])
    (matrix, scale), _ = fused_scan(step, shared, start, inputs)
    return wide.to_log(matrix) + wide.exponent_to_log(scale - scale.max(axis=0), scale.dtype)


def _run_in_blocks(
    counts: list[int], first: Array, shared: Any, per_step: Any, log_evidence: Array, counted: Any
) -> tuple[Array, Array]:
    """`_run` in `counts[0]` blocks, whose own chain runs in `counts[1:]`."""
    if not counts:
        return _run(first, shared, per_step, log_evidence, counted)
    blocks, steps = counts[0], len(log_evidence)
    size = math.ceil(steps / blocks)

    def split(values: Array) -> Array:
        values = jnp.pad(values, [(0, blocks * size - steps)] + [(0, 0)] * (values.ndim - 1))
        return jnp.moveaxis(values.reshape(blocks, size, *values.shape[1:]), 0, -1)

    shared = jax.tree.map(lambda part: part[..., None], shared)
    per_step, log_evidence = jax.tree.map(split, (per_step, log_evidence))
    matrices = Matrix(jnp.moveaxis(_cross(shared, per_step, log_evidence), (-1, 1), (0, 1)))
    no_evidence = jnp.zeros((blocks, *first.shape), first.dtype)
    ends, _ = _run_in_blocks(counts[1:], first, None, matrices, no_evidence, 0)
    starts = jnp.moveaxis(jnp.concatenate([first[None], ends[:-1]]), 0, -1)
    counted -= size * jnp.arange(blocks)
    messages, constants = _run(starts, shared, per_step, log_evidence, counted)
    # A block starts from its forerunner's last message only up to a factor.
    seams = log_total(messages[-1, ..., :-1], 0) - log_total(starts[..., 1:], 0)
    constant = constants.sum(axis=-1) + jnp.where(counted[1:] > 0, seams[0], 0).sum(axis=-1)
    return jnp.moveaxis(messages, -1, 0).reshape(-1, *first.shape)[:steps], constant


def _plan(shape: tuple[int, ...], numbers: int, parallel: bool) -> tuple[int, list[int]]:
    """A chunk's steps and counts of blocks, for evidence of `shape` and `numbers` a step."""
    steps, classes, *chains = shape
    longest = _CHUNK_NUMBERS // numbers
    if parallel:
        longest = _PARALLEL_CHUNK_PRODUCTS // (classes**3 * math.prod(chains))
    size = math.ceil((steps - 1) / math.ceil((steps - 1) / max(longest, _SHORTEST_CHUNK)))
    if parallel:
        counts = [max(math.ceil(size / _PARALLEL_BLOCK), 2)]
        while counts[-1] > 2 * _PARALLEL_BLOCK:
            counts.append(math.ceil(counts[-1] / _PARALLEL_BLOCK))
        return size, counts
    if not chains and classes <= _MOST_CLASSES_IN_LANES and steps >= _FEWEST_STEPS_IN_LANES:
        return size - size % _VECTOR_LANES, [_VECTOR_LANES]
    return size, []


@partial(jax.custom_jvp, nondiff_argnums=(3, 4))
def messages_along(
    first: Float[Array, "classes *chains"],
    transitions: Matrix | Switches,
    log_evidence: Float[Array, "steps classes *chains"],
    reverse: bool,
    parallel: bool,
) -> Messages:
    """Chunk by chunk, with no memory beyond the result and one chunk's."""
    pairs = len(log_evidence) - 1
    shared, per_step = split_constant(transitions)
    numbers = max(math.prod(part.shape[1:]) for part in jax.tree.leaves((log_evidence, per_step)))
    size, counts = _plan(log_evidence.shape, numbers, parallel)
    chunks = math.ceil(pairs / size)
    order = slice(None, None, -1 if reverse else 1)

    def cut(start: Array, values: Array) -> Array:
        return lax.dynamic_slice_in_dim(values, start, size)[order]

    # Fused into the arithmetic after it, a moving slice keeps that from using vector instructions.
    is_small = size * numbers * log_evidence.dtype.itemsize <= kernels.LARGEST_RESULT_BYTES
    read = partial(own_kernel, cut) if chunks > 1 and is_small else cut

    def fill(chunk: Any, filled: tuple[Array, Array]) -> tuple[Array, Array]:
        # The last chunk starts inside the one before it, so that nothing needs padding.
        done, following = (jnp.minimum(index * size, pairs - size) for index in (chunk, chunk + 1))
        start = pairs - size - done if reverse else done
        messages, constant = _run_in_blocks(
            counts,
            lax.dynamic_index_in_dim(filled[0], start + size * reverse, keepdims=False),
            shared,
            jax.tree.map(partial(read, start), per_step),
            read(start + reverse, log_evidence),
            jnp.where(chunk == chunks - 1, size, following - done),
        )
        return (
            lax.dynamic_update_slice_in_dim(filled[0], messages[order], start + (not reverse), 0),
            lax.dynamic_update_index_in_dim(filled[1], constant, chunk, 0),
        )

    messages = jnp.broadcast_to(first, log_evidence.shape)
    constants = jnp.zeros((chunks, *first.shape[1:]), first.dtype)
    messages, constants = lax.fori_loop(0, chunks, fill, (messages, constants))
    return messages, constants.sum(axis=0)


def _for_each_step(transitions: Any, pairs: int) -> Any:
    return jax.tree.map(lambda part: jnp.broadcast_to(part, (pairs, *part.shape[1:])), transitions)


@messages_along.defjvp
def _messages_jvp(reverse: bool, parallel: bool, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """All steps are linearised at once; only a linear recursion is left to scan."""
    _, transitions, log_evidence = primals
    d_first, d_transitions, d_evidence = tangents
    messages, constant = messages_along(*primals, reverse, parallel)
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
