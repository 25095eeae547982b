"""Drawing sequences, step by step, from p or from q. Values are (width, steps, *windows)."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Real

from pgvi.tmc.factors import Params, Values, evaluate, gaussian, total
from pgvi.tmc.loops import fold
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
    given = {"known": jnp.zeros((model.classes, steps))}
    values = _unroll(model, params, key, model.generative, given, 1.0).values
    signal = values["x"].T * params["units"]["scale"] + params["units"]["mean"]
    return Sample(signal, values["y"].argmax(axis=0), values["z"].T if model.p_z else None)


def draw_from_q(
    model: Model,
    params: Params,
    key: PRNGKeyArray,
    given: Values,
    temperature: Real[ArrayLike, ""] = 1.0,
) -> Draw:
    """z and the unknown labels by Eq. 5 or 6, given the values of `observe`."""
    if model.future:
        given = {**given, "future": recall(model, params, "future", given)}
    return _unroll(model, params, key, model.variational, given, temperature)


def recall(
    model: Model, params: Params, memory: str, given: Values
) -> Float[Array, "size steps *windows"]:
    """The state at each step of a memory whose inputs are all given."""

    def step(state: Array, values: Values) -> tuple[Array, Array]:
        following = evaluate(model, params, memory, {**values, memory: state})
        return jnp.where(values["is_real"], following, 0), state

    start = jnp.zeros((model.widths[memory], *given["known"].shape[2:]))
    return _scan_steps(step, start, given, reverse=memory == "future")


def with_last(values: Values) -> dict[str, Array]:
    """`values`, and the last_ form of each of x, y and z among them."""
    shifted = {
        f"last_{name}": jnp.concatenate([jnp.zeros_like(value[:, :1]), value[:, :-1]], axis=1)
        for name, value in values.items()
        if name in ("x", "y", "z")
    }
    return {**values, **shifted}


def _scan_steps(step: Callable[..., Any], start: Any, inputs: Any, reverse: bool = False) -> Any:
    """The outputs of a scan along the second axis."""
    swap = partial(jax.tree.map, lambda values: values.swapaxes(0, 1))
    # Each value kept for the gradient costs three kernels; all but the products are cheaper redone.
    step = jax.checkpoint(step, prevent_cse=False, policy=jax.checkpoint_policies.dots_saveable)
    return swap(jax.lax.scan(step, start, swap(inputs), reverse=reverse)[1])


def _unroll(
    model: Model,
    params: Params,
    key: PRNGKeyArray,
    factors: dict[str, str],
    given: Values,
    temperature: Any,
) -> Draw:
    """Draw the variables of `factors`. Only they are in the scan: all else is done in bulk."""
    order = model.in_order(factors)
    widths = [model.widths[name] for name in order]
    _, steps, *windows = given["known"].shape
    tiny = jnp.finfo(jnp.float32).eps
    # Steps lead, so that padding does not change the draws before it.
    uniforms = jax.random.uniform(key, (steps, sum(widths), *windows), float, tiny, 1 - tiny)
    noise = {
        name: -jnp.log(-jnp.log(uniform)) if name == "y" else _normal_quantile(uniform)
        for name, uniform in zip(order, jax.lax.split(uniforms.swapaxes(0, 1), widths), strict=True)
    }

    def step(earlier: dict[str, Array], inputs: Any) -> tuple[dict[str, Array], Draw]:
        values, noise = {**earlier, **inputs[0]}, inputs[1]
        outputs = {}
        for name in order:
            outputs[name] = evaluate(model, params, factors[name], values)
            if name == "y":
                drawn = _straight_through(outputs[name] + noise[name], temperature)
                values[name] = jnp.where(total(values["known"]) > 0, values["known"], drawn)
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
    start = {name: jnp.zeros((model.widths[name], *windows)) for name in carried}
    draw = _scan_steps(step, start, (given, noise))
    return Draw(with_last({**given, **draw.values}), draw.outputs)


def _normal_quantile(probability: Array) -> Array:
    return 2**0.5 * jax.lax.erf_inv(2 * probability - 1)


def _straight_through(scores: Array, temperature: Any) -> Array:
    """The one-hot class of the highest Gumbel score, with the Gumbel-softmax's gradient.

    A soft label could carry x to p(x | y) in its fractions, and the ELBO would bound nothing.
    """
    scores -= fold(jnp.maximum, jax.lax.stop_gradient(scores), 0)
    weights = jnp.exp(scores / temperature)
    soft = weights / total(weights)
    return (scores == 0) + (soft - jax.lax.stop_gradient(soft))
