"""Drawing one sequence, step by step, from p or from q."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Real

from pgvi.distributions import relax_categorical
from pgvi.tmc.factors import Params, Values, evaluate, gaussian, standardise
from pgvi.tmc.model import Model


class Sample(NamedTuple):
    """A sequence drawn from p. `latents` is None where the model has no z."""

    signal: Array
    labels: Array
    latents: Array | None


class Draw(NamedTuple):
    """Everything that can be read at each step, and the outputs that each variable came from."""

    values: dict[str, Array]
    outputs: dict[str, Array]


@partial(jax.jit, static_argnames=("model", "steps"))
def sample(model: Model, params: Params, key: PRNGKeyArray, steps: int) -> Sample:
    """A signal of `steps` steps with its labels, drawn from the generative model."""
    given = {"known": jnp.zeros((steps, model.classes))}
    values = _unroll(model, params, key, model.generative, given, 1.0).values
    signal = values["x"] * params["units"]["scale"] + params["units"]["mean"]
    return Sample(signal, values["y"].argmax(axis=-1), values.get("z"))


def draw_from_q(
    model: Model,
    params: Params,
    key: PRNGKeyArray,
    signal: Float[ArrayLike, "steps channels"],
    labels: Int[ArrayLike, " steps"],
    is_real: Bool[ArrayLike, " steps"],
    temperature: Real[ArrayLike, ""] = 1.0,
) -> Draw:
    """z and the unknown labels by Eq. 5 or 6. Steps that are not real pad the end."""
    given = {"x": standardise(params, signal), "known": jax.nn.one_hot(labels, model.classes)}
    if model.future:
        given["future"] = recall(model, params, "future", given, is_real)
    return _unroll(model, params, key, model.variational, given, temperature)


def recall(
    model: Model, params: Params, memory: str, given: Values, is_real: Bool[ArrayLike, " steps"]
) -> Float[Array, "steps size"]:
    """The state at each step of a memory whose inputs are all given."""

    def step(state: Array, inputs: Any) -> tuple[Array, Array]:
        values, is_real = inputs
        return jnp.where(
            is_real, evaluate(model, params, memory, values | {memory: state}), 0
        ), state

    start = jnp.zeros(model.widths[memory])
    return jax.lax.scan(step, start, (given, is_real), reverse=memory == "future")[1]


def with_last(values: Values) -> dict[str, Array]:
    """`values`, and the last_ form of each of x, y and z among them."""
    shifted = {
        f"last_{name}": jnp.pad(values[name][:-1], ((1, 0), (0, 0)))
        for name in "xyz"
        if name in values
    }
    return {**values, **shifted}


def _unroll(
    model: Model,
    params: Params,
    key: PRNGKeyArray,
    factors: dict[str, str],
    given: dict[str, Array],
    temperature: Any,
) -> Draw:
    """Draw the variables of `factors`. Only they are in the scan: all else is done in bulk."""
    order = model.in_order(factors)
    widths = [model.widths[name] for name in order]
    tiny = jnp.finfo(jnp.float32).eps
    shape = len(given["known"]), sum(widths)
    uniforms = jax.lax.split(jax.random.uniform(key, shape, float, tiny, 1 - tiny), widths, axis=1)
    noise = {
        name: -jnp.log(-jnp.log(uniform)) if name == "y" else _normal_quantile(uniform)
        for name, uniform in zip(order, uniforms, strict=True)
    }

    def step(earlier: dict[str, Array], inputs: Any) -> tuple[dict[str, Array], Draw]:
        values, noise = earlier | inputs[0], inputs[1]
        outputs = {}
        for name in order:
            outputs[name] = evaluate(model, params, factors[name], values)
            if name == "y":
                drawn = _straight_through(noise[name], outputs[name], temperature)
                values[name] = jnp.where(values["known"].any(), values["known"], drawn)
            else:
                mean, scale = gaussian(outputs[name])
                values[name] = mean + scale * noise[name]
        later = {
            name: evaluate(model, params, name, values) if name == "past" else values[name[-1]]
            for name in earlier
        }
        return later, Draw({name: values[name] for name in kept}, outputs)

    kept = order + ["past"] * bool(model.past)
    carried = [name for name in model.widths if name.startswith("last_") or name == "past"]
    start = {name: jnp.zeros(model.widths[name]) for name in carried}
    _, draw = jax.lax.scan(step, start, (given, noise))
    return Draw(with_last(given | draw.values), draw.outputs)


def _normal_quantile(probability: Array) -> Array:
    return 2**0.5 * jax.lax.erf_inv(2 * probability - 1)


def _straight_through(gumbel_noise: Array, logits: Array, temperature: Any) -> Array:
    """An exact one-hot sample with the Gumbel-softmax's gradient.

    A soft label could carry x to p(x | y) in its fractions, and the ELBO would bound nothing.
    """
    soft = relax_categorical(gumbel_noise, logits, temperature)
    hard = jax.nn.one_hot(jnp.argmax(logits + gumbel_noise), len(logits))
    return hard + (soft - jax.lax.stop_gradient(soft))
