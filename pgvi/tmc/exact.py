"""The chain that a model's labels form, ready for `pgvi.tmc.smoothing`."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from pgvi.distributions import gaussian_log_prob
from pgvi.errors import InputError
from pgvi.tmc.factors import (
    Params,
    Values,
    evaluate,
    gaussian,
    log_density_of_signal,
    observe,
    total,
)
from pgvi.tmc.model import Model
from pgvi.tmc.sampling import recall, with_last
from pgvi.tmc.smoothing import fix_known
from pgvi.tmc.transitions import Switches

# Bounds the memory of the networks' hidden layers.
_EVALUATIONS_AT_ONCE = 2**14


class Chain(NamedTuple):
    """The arguments of `smooth`, `log_likelihood` and `best_path`."""

    log_initial: Array
    log_transitions: Array | Switches
    log_evidence: Array


@partial(jax.jit, static_argnames="model")
def label_chain(
    model: Model,
    params: Params,
    signal: Float[ArrayLike, "*windows steps channels"],
    labels: Int[ArrayLike, "*windows steps"],
    length: Int[ArrayLike, "*#windows"] | None = None,
    latents: Float[ArrayLike, "*windows steps latents"] | None = None,
) -> Chain:
    """The chain in which a path y weighs p(x, y, z), and none contradicts a known label.

    A model with z needs it as `latents`. Steps from `length` on are padding. Leading axes of
    windows become the chain's trailing axes.
    """
    if not model.labels_form_chain:
        raise InputError("the labels form no chain: p reads a memory of earlier labels")
    if (latents is None) != (model.p_z is None):
        raise InputError("give latents if, and only if, the model has z")
    given = observe(model, params, signal, labels, length)
    if latents is not None:
        given["z"] = jnp.moveaxis(latents, (-1, -2), (0, 1))
    factors, classes = model.generative.values(), model.classes
    if any("past" in model.reads(part) for part in factors):
        given["past"] = recall(model, params, "past", given)
    given = with_last(given)

    linking = [part for part in factors if "last_y" in model.reads(part)]
    own = [part for part in factors if part not in linking]
    weigh = partial(_weigh, model, params)
    each_label, no_label = jnp.eye(classes), jnp.zeros((classes, 1))
    first = {name: value[:, :1] for name, value in given.items()}
    is_real = given["is_real"].swapaxes(0, 1)
    if linking == ["p_y"] and model.reads("p_y") == ["last_y"]:
        log_transitions = evaluate(model, params, "p_y", {"last_y": each_label}).T
    else:
        pairs = _in_chunks(partial(weigh, linking, each_label), given, classes**2)
        log_transitions = jnp.where(is_real[:, None], pairs, -jnp.log(classes))[1:]
    evidence = _in_chunks(partial(weigh, own, no_label), given, classes)[:, 0]
    evidence = jnp.where(is_real, fix_known(evidence, jnp.moveaxis(labels, -1, 0)), 0.0)
    return Chain(weigh(linking, no_label, first)[0, 0], log_transitions, evidence)


def _weigh(
    model: Model,
    params: Params,
    parts: list[str],
    last_y: Float[Array, "classes lasts"],
    given: Values,
) -> Float[Array, "steps lasts classes *windows"]:
    """The sum of the logarithms of some factors, for each label after each of `last_y`."""
    places = given["known"].shape[1:]
    rest = tuple(range(-len(places), 0))
    values = {name: value[:, None, None] for name, value in given.items()} | {
        "y": jnp.expand_dims(jnp.eye(model.classes)[:, None], rest),
        "last_y": jnp.expand_dims(last_y[:, :, None], rest),
    }
    weights = jnp.zeros((last_y.shape[1], model.classes, *places))
    weights += sum(_log_factor(model, params, part, values) for part in parts)
    return jnp.moveaxis(weights, 2, 0)


def _log_factor(model: Model, params: Params, part: str, values: Values) -> Array:
    if part == "p_x":
        return log_density_of_signal(model, params, values)
    outputs = evaluate(model, params, part, values)
    if part == "p_y":
        return total(outputs * values["y"])
    return total(gaussian_log_prob(*gaussian(outputs), values["z"]))


def _in_chunks(function: Callable[[Values], Array], given: Values, per_place: int) -> Array:
    """`function(given)`, which has the steps first, computed for a few steps at a time."""
    steps = given["known"].shape[1]
    chunks = math.ceil(per_place * given["known"][0].size / _EVALUATIONS_AT_ONCE)
    size = math.ceil(steps / chunks)
    if size == steps:
        return function(given)

    def fill(chunk: Array, filled: Array) -> Array:
        # Slices are kept inside their arrays, so the last chunk overlaps the one before it.
        part = partial(
            jax.lax.dynamic_slice_in_dim, start_index=chunk * size, slice_size=size, axis=1
        )
        found = function(jax.tree.map(part, given))
        return jax.lax.dynamic_update_slice_in_dim(filled, found, chunk * size, 0)

    empty = jnp.zeros_like(jax.eval_shape(function, given))
    return jax.lax.fori_loop(0, math.ceil(steps / size), fill, empty)
