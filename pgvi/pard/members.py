"""Several copies of the predictor p(y|x) side by side, so that each can hold out a fold of rows."""

import dataclasses
import inspect
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from jaxtyping import Array, ArrayLike, Float

from pgvi import batches
from pgvi.errors import InputError
from pgvi.sparse import dense, drop_inputs

Params = dict[str, Any]

_FIRST_LAYER_SPREAD = 0.2
_LAST_LAYER_GAIN = 0.3
# A hidden bias learns as would the weight of a constant feature of this size.
_BIAS_INPUT = 0.2


@dataclasses.dataclass(frozen=True)
class Perceptrons:
    """Networks with one ReLU layer, or linear models if `hidden` is 0, for rows of length near 1.

    All members' first layers form one matrix, so that the features are read once.
    """

    count: int
    labels: int
    hidden: int
    densify: bool = False  # whether a sparse batch is full enough to multiply faster dense

    def init(self, rng: np.random.Generator, features: Any) -> Params:
        width = features.shape[1]
        if not self.hidden:
            return {"weights": {"first": np.zeros((width, self.count * self.labels), np.float32)}}
        first = rng.standard_normal((width, self.count * self.hidden), np.float32)
        last = rng.standard_normal((self.count, self.hidden, self.labels), np.float32)
        weights = {
            "first": first * _FIRST_LAYER_SPREAD,
            "last": last * (_LAST_LAYER_GAIN / self.hidden**0.5),
        }
        return {"weights": weights, "hidden_bias": np.zeros(first.shape[1], np.float32)}

    def train(self, params: Params, features: Any, key: Any, dropout: Any) -> tuple[Any, Params]:
        features = drop_inputs(key, features, dropout)
        return self.apply(params, dense(features) if self.densify else features), {}

    def apply(self, params: Params, features: Any) -> Float[ArrayLike, "members rows labels"]:
        units = features @ params["weights"]["first"]
        if not self.hidden:
            return units.reshape(len(units), self.count, -1).swapaxes(0, 1)
        units = units + _BIAS_INPUT * params["hidden_bias"]
        units = (units * (units > 0)).reshape(len(units), self.count, -1).swapaxes(0, 1)
        return units @ params["weights"]["last"]

    def pick(self, params: Params, member: Any) -> Params:
        """One member's parameters, for the same class with a `count` of 1."""

        def part(path: Any, leaf: Any) -> Any:
            if path[-1].key in ("first", "hidden_bias"):
                return leaf.reshape(*leaf.shape[:-1], self.count, -1)[..., member, :]
            return leaf[member][None]

        return jax.tree.map_with_path(part, params)

    # NumPy runs `apply` as it stands, with nothing to compile.
    apply_on_host = apply


@dataclasses.dataclass(frozen=True)
class Modules:
    """Copies of a Flax module from a dense batch to a logit for each label.

    It may use dropout, batch normalisation, and a `train`, `training` or `deterministic` argument.
    """

    count: int
    labels: int
    module: nn.Module

    def __hash__(self) -> int:
        return hash((self.count, self.labels, type(self.module)))  # a module may hold lists

    def init(self, rng: np.random.Generator, features: Any) -> Params:
        batch = batches.prepare(features[:1])
        copies = [jax.device_get(self._init(rng.integers(2**31), batch)) for _ in range(self.count)]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *copies)

    @partial(jax.jit, static_argnames="self")
    def _init(self, seed: Any, batch: Any) -> Params:
        key = jax.random.key(seed)
        logits, variables = self.module.init_with_output(key, _array(batch), **self._mode(False))
        if getattr(logits, "shape", None) != (1, self.labels):
            raise InputError(
                f"the predictor must give one logit for each label, shape (rows, {self.labels}), "
                f"but for one row it gave {jax.tree.map(jnp.shape, logits)}"
            )
        state = dict(variables)
        return {"weights": state.pop("params"), "state": state}

    def train(self, params: Params, features: Any, key: Any, dropout: Any) -> tuple[Any, Params]:
        """The logits in training mode, and the module's new state, such as batch statistics."""
        inputs = _array(features)

        def one(member: tuple[Params, Params, Array]) -> Any:
            weights, state, key = member
            options: Any = {"rngs": key, "mutable": list(state), **self._mode(True)}
            return self.module.apply({"params": weights, **state}, inputs, **options)

        keys = jax.random.split(key, self.count)
        return jax.lax.map(one, (params["weights"], params["state"], keys))

    @partial(jax.jit, static_argnames="self")
    def apply(self, params: Params, features: Any) -> Float[Array, "members rows labels"]:
        inputs = _array(features)

        def one(member: tuple[Params, Params]) -> Any:
            variables = {"params": member[0], **member[1]}
            return self.module.apply(variables, inputs, rngs=jax.random.key(0), **self._mode(False))

        return jax.lax.map(one, (params["weights"], params["state"]))

    def pick(self, params: Params, member: Any) -> Params:
        return jax.tree.map(lambda leaf: leaf[member][None], params)

    def apply_on_host(self, params: Params, features: Any) -> np.ndarray:
        rows = features.shape[0]
        batch = batches.prepare(features, max(64, 1 << (rows - 1).bit_length()))
        try:
            return np.asarray(self.apply(params, batch))[:, :rows]
        except FlaxError as error:
            raise InputError(
                f"the predictor is not the module that was trained: {str(error).splitlines()[0]}"
            ) from error

    def _mode(self, training: bool) -> dict[str, Any]:
        arguments = inspect.signature(self.module.__call__).parameters
        modes = {"train": training, "training": training, "deterministic": not training}
        return {name: value for name, value in modes.items() if name in arguments}


Members = Perceptrons | Modules


def _array(features: Any) -> Any:
    """A dense batch; whole numbers, which may index an embedding, stay whole."""
    return features if hasattr(features, "dtype") else dense(features)
