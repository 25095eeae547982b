"""The chain that a model's labels form, ready for `pgvi.tmc.smoothing`."""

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
    standardise,
)
from pgvi.tmc.model import Model
from pgvi.tmc.objective import real_steps
from pgvi.tmc.sampling import recall, with_last
from pgvi.tmc.smoothing import fix_known

# Pairs of labels whose networks run at a time, which bounds the memory of their hidden layers.
_PAIRS_AT_ONCE = 2**16


class Chain(NamedTuple):
    """The arguments of `smooth`, `log_likelihood` and `best_path`."""

    log_initial: Array
    log_transitions: Array
    log_evidence: Array


@partial(jax.jit, static_argnames="model")
def label_chain(
    model: Model,
    params: Params,
    signal: Float[ArrayLike, "steps channels"],
    labels: Int[ArrayLike, " steps"],
    length: Int[ArrayLike, ""] | None = None,
    latents: Float[ArrayLike, "steps latents"] | None = None,
) -> Chain:
    """The chain in which a path y weighs p(x, y, z), and none contradicts a known label.

    A model with z needs it as `latents`. Steps from `length` on are padding.
    """
    if not model.labels_form_chain:
        raise InputError("the labels form no chain: p reads a memory of earlier labels")
    if (latents is None) != (model.p_z is None):
        raise InputError("give latents if, and only if, the model has z")
    is_real = real_steps(labels, length)
    given = {"x": standardise(params, signal)}
    given = with_last(given if latents is None else given | {"z": jnp.asarray(latents)})
    if any("past" in model.reads(part) for part in model.generative.values()):
        given["past"] = recall(model, params, "past", given, is_real)

    factors = model.generative.values()
    linking = [part for part in factors if "last_y" in model.reads(part)]
    own = [part for part in factors if part not in linking]
    each_label = jnp.eye(model.classes)
    steps = given, jnp.asarray(signal)

    def weigh(parts: list[str], last_y: Array, step: tuple[Values, Array]) -> Array:
        values = {**step[0], "y": each_label, "last_y": last_y}
        weights = sum(_log_factor(model, params, part, values, step[1]) for part in parts)
        return weights + jnp.zeros((*last_y.shape[:-2], model.classes))

    def each_step(parts: list[str], last_y: Array) -> Array:
        size = max(1, _PAIRS_AT_ONCE // model.classes**2)
        return jax.lax.map(partial(weigh, parts, last_y), steps, batch_size=size)

    no_label, first = jnp.zeros(model.classes), jax.tree.map(lambda values: values[0], steps)
    log_initial = weigh(linking, no_label, first)
    if linking == ["p_y"] and model.reads("p_y") == ["last_y"]:
        log_transitions = weigh(linking, each_label[:, None], first)
    else:
        log_transitions = jnp.where(
            is_real[1:, None, None],
            each_step(linking, each_label[:, None])[1:],
            -jnp.log(model.classes),
        )
    log_evidence = fix_known(each_step(own, no_label), labels)
    return Chain(log_initial, log_transitions, jnp.where(is_real[:, None], log_evidence, 0.0))


def _log_factor(model: Model, params: Params, part: str, values: Values, signal: Array) -> Array:
    if part == "p_x":
        return log_density_of_signal(model, params, values, signal)
    outputs = evaluate(model, params, part, values)
    if part == "p_y":
        return (jax.nn.log_softmax(outputs) * values["y"]).sum(axis=-1)
    return gaussian_log_prob(*gaussian(outputs), values["z"]).sum(axis=-1)
