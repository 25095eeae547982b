"""The networks behind a model's parts: their parameters, and what they compute.

Networks see the signal standardised by `params["units"]`, which is not trained.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from pgvi.distributions import gaussian_log_prob
from pgvi.networks import MLP
from pgvi.tmc.model import Memory, Model

Params = dict[str, Any]
Values = Mapping[str, Float[Array, "..."]]  # by the names that `pgvi.tmc.model` lists

# In standard deviations of the signal. Without it, repeated values give an infinite likelihood.
_SMALLEST_SCALE = 0.01


def _network(model: Model, part: str) -> MLP:
    description = model.parts[part]
    if isinstance(description, Memory):
        return MLP((), description.size)
    variable = part[-1]
    return MLP(description.hidden, model.widths[variable] * (1 if variable == "y" else 2))


def _input_names(model: Model, part: str) -> list[str]:
    return model.reads(part) + [part] * isinstance(model.parts[part], Memory)


@partial(jax.jit, static_argnames="model")
def init(
    model: Model,
    key: PRNGKeyArray,
    mean: Float[ArrayLike, "*#channels"] = 0.0,
    scale: Float[ArrayLike, "*#channels"] = 1.0,
) -> Params:
    """Random parameters, for a signal of about this mean and standard deviation."""
    shapes = {}
    for part in model.parts:
        width = sum(model.widths[name] for name in _input_names(model, part))
        shapes[part] = jax.eval_shape(_network(model, part).init, key, jnp.zeros(width))["params"]
    # One draw for all layers compiles ten times sooner than a draw for each.
    leaves, structure = jax.tree.flatten(shapes)
    sizes = [leaf.size for leaf in leaves]
    draws = jax.lax.split(jax.random.uniform(key, (sum(sizes),), minval=-1.0), sizes)
    layers = [
        draw.reshape(leaf.shape) * (3 / max(leaf.shape[0], 3)) ** 0.5 * (leaf.ndim == 2)
        for draw, leaf in zip(draws, leaves, strict=True)
    ]
    ones = jnp.ones(model.channels)
    return jax.tree.unflatten(structure, layers) | {
        "units": {"mean": mean * ones, "scale": scale * ones}
    }


def evaluate(model: Model, params: Params, part: str, values: Values) -> Float[Array, "..."]:
    """Logits for y, arguments of `gaussian` for x and z, or a memory's next state.

    The values' leading axes broadcast.
    """
    names = _input_names(model, part)
    network: Any = partial(_network(model, part).apply, {"params": params[part]})
    if names in (["y"], ["last_y"]):
        # A label has few values: the network runs on those, not on every step.
        table = network(jnp.eye(model.classes + 1, model.classes))
        return values[names[0]] @ (table[:-1] - table[-1]) + table[-1]
    shape = jnp.broadcast_shapes(*(values[name].shape[:-1] for name in names))
    inputs = [jnp.broadcast_to(values[name], (*shape, model.widths[name])) for name in names]
    outputs = network(jnp.concatenate([jnp.zeros((*shape, 0)), *inputs], axis=-1))
    return jnp.tanh(outputs) if isinstance(model.parts[part], Memory) else outputs


def gaussian(
    outputs: Float[Array, "*steps both"],
) -> tuple[Float[Array, "*steps width"], Float[Array, "*steps width"]]:
    """The mean and standard deviation that a factor's outputs stand for."""
    mean, spread = jnp.split(outputs, 2, axis=-1)
    return mean, jax.nn.softplus(spread) + _SMALLEST_SCALE


def standardise(
    params: Params, signal: Float[ArrayLike, "*steps channels"]
) -> Float[Array, "*steps channels"]:
    """The signal as the networks see it, with the mean in the place of a missing value."""
    units = jax.lax.stop_gradient(params["units"])
    return jnp.where(jnp.isnan(signal), 0.0, (signal - units["mean"]) / units["scale"])


def log_density_of_signal(
    model: Model, params: Params, values: Values, signal: Float[ArrayLike, "... channels"]
) -> Float[Array, "..."]:
    """log p(x | what p_x reads) in the signal's own units, over the channels that are not NaN."""
    mean, scale = gaussian(evaluate(model, params, "p_x", values))
    change_of_units = jnp.log(jax.lax.stop_gradient(params["units"]["scale"]))
    log_density = gaussian_log_prob(mean, scale, values["x"]) - change_of_units
    return jnp.where(jnp.isnan(signal), 0.0, log_density).sum(axis=-1)
