"""The networks behind a model's parts: their parameters, and what they compute.

A value has its width first, (width, *places), so that a CPU's vector instructions run along the
windows and not along two classes. Networks see the signal standardised by `params["units"]`,
which is not trained.
"""

import itertools
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from pgvi.distributions import gaussian_log_prob
from pgvi.tmc.loops import fold, log_total
from pgvi.tmc.model import Memory, Model

Params = dict[str, Any]
Values = Mapping[str, Array]  # by the names that `pgvi.tmc.model` and `observe` list

# In standard deviations of the signal. Without it, repeated values give an infinite likelihood.
_SMALLEST_SCALE = 0.01
_FEW_ROWS = 2


def _input_names(model: Model, part: str) -> list[str]:
    return model.reads(part) + [part] * isinstance(model.parts[part], Memory)


def _layer_sizes(model: Model, part: str) -> list[int]:
    description = model.parts[part]
    inputs = sum(model.widths[name] for name in _input_names(model, part))
    if isinstance(description, Memory):
        return [inputs, description.size]
    variable = part[-1]
    return [inputs, *description.hidden, model.widths[variable] * (1 if variable == "y" else 2)]


@partial(jax.jit, static_argnames="model")
def init(
    model: Model,
    key: PRNGKeyArray,
    mean: Float[ArrayLike, "*#channels"] = 0.0,
    scale: Float[ArrayLike, "*#channels"] = 1.0,
) -> Params:
    """Random parameters, for a signal of about this mean and standard deviation.

    `params[part]["layer_0"]` is a matrix (outputs, inputs + 1), whose last column is the bias.
    """
    bounds: Params = {part: {} for part in model.parts}
    for part, layers in bounds.items():
        for index, (inputs, outputs) in enumerate(itertools.pairwise(_layer_sizes(model, part))):
            row = [(3 / max(inputs, 3)) ** 0.5] * inputs + [0.0]
            layers[f"layer_{index}"] = np.tile(row, (outputs, 1))
    # One draw for all layers compiles ten times sooner than a draw for each.
    leaves, structure = jax.tree.flatten(bounds)
    limits = np.concatenate(leaves, axis=None)
    draws = jax.random.uniform(key, limits.shape, minval=-limits, maxval=limits)
    pieces = jax.lax.split(draws, [leaf.size for leaf in leaves])
    matrices = [piece.reshape(leaf.shape) for piece, leaf in zip(pieces, leaves, strict=True)]
    ones = jnp.ones(model.channels)
    units = {"mean": mean * ones, "scale": scale * ones}
    return jax.tree.unflatten(structure, matrices) | {"units": units}


@jax.custom_jvp
def _product(matrix: Array, columns: Array) -> Array:
    return matrix @ columns


@_product.defjvp
def _product_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The usual rule, written so that the gradient is fast on a CPU.

    A product is slow to transpose its matrix in passing, and slower than plain sums on few rows.
    """
    (matrix, columns), (d_matrix, d_columns) = primals, tangents
    if len(matrix) <= _FEW_ROWS:
        through_columns = jnp.stack([(row[:, None] * d_columns).sum(axis=0) for row in matrix])
        return matrix @ columns, (d_matrix[..., None] * columns).sum(axis=1) + through_columns
    stored = jax.lax.optimization_barrier(matrix.T)
    return matrix @ columns, d_matrix @ columns + jnp.einsum("io,ip->op", stored, d_columns)


def _network(layers: Mapping[str, Array], inputs: list[Array]) -> Array:
    places = jnp.broadcast_shapes(*(value.shape[1:] for value in inputs))
    count = math.prod(places)
    inputs = [jnp.broadcast_to(x, (len(x), *places)).reshape(len(x), count) for x in inputs]
    for index in range(len(layers)):
        # With the bias in the matrix, a layer and its gradient are a third fewer kernels.
        outputs = _product(layers[f"layer_{index}"], jnp.vstack([*inputs, jnp.ones((1, count))]))
        inputs = [jax.nn.relu(outputs)]
    return outputs.reshape(len(outputs), *places)


def evaluate(model: Model, params: Params, part: str, values: Values) -> Float[Array, "..."]:
    """Log-probabilities for y, arguments of `gaussian` for x and z, or a memory's next state.

    The values' places broadcast.
    """
    names = _input_names(model, part)
    if names in (["y"], ["last_y"]):
        # A label has few values: the network runs on those, not on every step.
        table = _network(params[part], [jnp.eye(model.classes, model.classes + 1)])
        layer = jnp.hstack([table[:, :-1] - table[:, -1:], table[:, -1:]])
        outputs = _network({"layer_0": layer}, [values[names[0]]])
    else:
        inputs = [values[name] for name in names] or [values["known"][:0]]
        outputs = _network(params[part], inputs)
    if isinstance(model.parts[part], Memory):
        return jnp.tanh(outputs)
    return outputs - log_total(outputs, 0) if part.endswith("y") else outputs


def gaussian(
    outputs: Float[Array, "both *places"],
) -> tuple[Float[Array, "width *places"], Float[Array, "width *places"]]:
    """The mean and standard deviation that a factor's outputs stand for."""
    mean, spread = jnp.split(outputs, 2)
    return mean, jax.nn.softplus(spread) + _SMALLEST_SCALE


def total(values: Float[Array, "width *places"]) -> Float[Array, "*places"]:
    return fold(jnp.add, values, 0)[0]


def observe(
    model: Model,
    params: Params,
    signal: Float[ArrayLike, "*windows steps channels"],
    labels: Int[ArrayLike, "*windows steps"],
    length: Int[ArrayLike, "*#windows"] | None,
) -> dict[str, Array]:
    """The values that the data gives, each (width, steps, *windows).

    Beside "x" and "known" there are two masks: "is_present" for the channels that are not NaN,
    where x holds the mean, and "is_real" for the steps before `length`.
    """
    units = jax.lax.stop_gradient(params["units"])
    is_present = ~jnp.isnan(signal)
    steps = jax.lax.broadcasted_iota(int, jnp.shape(labels), jnp.ndim(labels) - 1)
    is_real = steps < (steps.shape[-1] if length is None else jnp.expand_dims(length, -1))
    values = {
        "x": jnp.where(is_present, (signal - units["mean"]) / units["scale"], 0.0),
        "known": jax.nn.one_hot(labels, model.classes),
        "is_present": is_present,
        "is_real": is_real[..., None],
    }
    return {name: jnp.moveaxis(value, (-1, -2), (0, 1)) for name, value in values.items()}


def log_density_of_signal(model: Model, params: Params, values: Values) -> Float[Array, "..."]:
    """log p(x | what p_x reads) in the signal's own units, over the channels that are present."""
    mean, scale = gaussian(evaluate(model, params, "p_x", values))
    change_of_units = jnp.log(jax.lax.stop_gradient(params["units"]["scale"]))
    log_density = (gaussian_log_prob(mean, scale, values["x"]).T - change_of_units).T
    return total(jnp.where(values["is_present"], log_density, 0.0))
