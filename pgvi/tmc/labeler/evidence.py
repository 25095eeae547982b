"""The evidence network: from a site's features to the log-odds of its class."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Float32, Int, PRNGKeyArray

from pgvi import training
from pgvi.networks import MLP
from pgvi.tmc.labeler.features import fit_scaling

# Every network trains on a table of this many rows, drawn with replacement, so that neither the
# compiled code nor the time depends on the number of labels.
TABLE_ROWS = 4096
_EPOCHS = 20
_HIDDEN = 32
_LEARNING_RATE = 0.08
_FIRST_GATE = 0.3
_PENALTY = 1.0
_NOISE = 40
_CHUNK_ROWS = 4096
# Outputs come in multiples of this, so that one more class seldom compiles anything.
_CLASS_GRAIN = 16

Networks = dict[str, Any]


class _Network(nn.Module):
    """A soft threshold and a gate on each feature, then one hidden layer.

    Thresholds, and a penalty that closes the gates of idle features, give the network what
    makes forests good on few labels and many features.
    """

    classes: int

    @nn.compact
    def __call__(self, features: Array, relevance: Array) -> Array:
        sharpness, threshold, opening = self.param(
            "features", nn.initializers.zeros, (3, features.shape[-1])
        )
        gated = jnp.tanh(jnp.exp(2 * sharpness) * (features - threshold)) * (1 + opening)
        return MLP((_HIDDEN,), self.classes)(gated * relevance)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Problem(training.Problem):
    classes: int

    def init(self, key: PRNGKeyArray, batch: Any) -> Any:
        table = batch["table"]
        return _Network(self.classes).init(key, table[:1], table[0])["params"]

    def loss(self, params: Any, batch: Any, key: PRNGKeyArray, hyper: Any) -> tuple[Array, dict]:
        rows = hyper["rows"][batch["draw"]]
        features = batch["table"][rows]
        # Shaking the gates makes the network spread its bets over features that agree.
        shake = 1 + hyper["noise"] * batch["shake"][batch["draw"] % len(batch["shake"])]
        logits = _Network(self.classes).apply(
            {"params": params}, features, hyper["relevance"] * shake
        )
        targets = hyper["targets"][batch["draw"]]
        logits = jnp.where(jnp.arange(self.classes) < hyper["classes"], logits, -1e4)
        misfit = optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean()
        gates = (1 + params["features"][2]) * hyper["relevance"]
        size = optax.tree.norm((params["MLP_0"], gates), squared=True)
        return misfit + hyper["penalty"] * size, {}

    def optimizer(self, hyper: Any) -> optax.GradientTransformation:
        steps = _EPOCHS * training.steps_per_epoch(TABLE_ROWS, self.batch_size)
        return optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, steps))


def _squash(features: Any, networks: Networks, xp: Any) -> Any:
    scaled = xp.nan_to_num((features - networks["centre"]) / networks["spread"])
    return xp.sign(scaled) * xp.log1p(xp.abs(scaled))


def _relevance(
    order: Int[np.ndarray, "rows features"],
    distinct: np.ndarray,
    mass: Float[np.ndarray, "rows classes"],
) -> Float32[np.ndarray, " features"]:
    """How well one threshold on each feature sets some class apart, against the best feature."""
    mass = (mass / mass.sum()).astype(np.float32)
    below = np.cumsum(mass.sum(axis=1)[order], axis=0)[:-1]
    scale = distinct / (below * (1 - below) + 1e-4)
    relevance = np.full(order.shape[1], 0.02, np.float32)
    for of_class in mass.T:
        excess = np.cumsum(of_class[order], axis=0)[:-1] - below * of_class.sum()
        gain = (excess**2 * scale).max(axis=0, initial=0)
        relevance = np.maximum(relevance, gain / (gain.max() + 1e-12))
    return _FIRST_GATE * relevance


def fit_networks(
    table: Float32[np.ndarray, "rows features"],
    target: Int[np.ndarray, " rows"],
    weights: Float[np.ndarray, "networks rows"],
    classes: int,
    rng: np.random.Generator,
    progress: bool = False,
) -> Networks:
    """One network for each row of `weights`, which says how many labels each table row is worth."""
    frequency = np.bincount(target)[target]
    balanced = rng.choice(len(table), 512, p=(1 / frequency) / (1 / frequency).sum())
    networks: Networks = jax.tree.map(np.float32, fit_scaling(table[balanced], 0.25))
    table = _squash(table, networks, np)
    screened = rng.permutation(len(table))[:1024]
    order = np.argsort(table[screened], axis=0)
    distinct = np.diff(np.take_along_axis(table[screened], order, axis=0), axis=0) > 0
    hypers = []
    for weight in weights:
        # Rare classes are drawn more often than they occur, or the penalty would erase them.
        counts = np.bincount(target, weight, classes)
        share = weight / np.maximum(counts[target], 1e-9) ** 0.5
        rows = rng.choice(len(table), TABLE_ROWS, p=share / share.sum())
        mass = np.eye(classes)[target[screened]] * (share[screened, None] + 1e-12)
        hypers.append(
            {
                "rows": rows.astype(np.int32),
                "targets": target[rows].astype(np.int32),
                "relevance": _relevance(order, distinct, mass),
                "penalty": np.float32(_PENALTY / max(weight.sum(), 50)),
                "noise": np.float32(min(1, (_NOISE / (weight**2).sum()) ** 0.5)),
                "classes": np.int32(classes),
            }
        )
    data = {
        "draw": np.arange(TABLE_ROWS, dtype=np.int32),
        "table": training.Whole(np.resize(table, (TABLE_ROWS, table.shape[1]))),
        "shake": training.Whole(rng.standard_normal((509, table.shape[1]), np.float32)),
    }
    fits = training.sweep(
        _Problem(classes=-(-classes // _CLASS_GRAIN) * _CLASS_GRAIN),
        data,
        rng.integers(2**31, size=len(hypers)).tolist(),
        hypers,
        epochs=_EPOCHS,
        progress=progress and "evidence",
        width=1,
    )
    members = [
        {"params": fit.params, "relevance": fit.hyper["relevance"]}
        for fit in (training.best([fit]) for fit in fits)
    ]
    networks |= jax.tree.map(lambda *leaves: np.stack(leaves), *members)
    last = networks["params"]["MLP_0"]["Linear_1"]
    last.update({name: values[..., :classes] for name, values in last.items()})
    return networks


@jax.jit
def _apply(networks: Networks, features: Array) -> Array:
    squashed = _squash(features.T, networks, jnp)
    network = _Network(networks["params"]["MLP_0"]["Linear_1"]["bias"].shape[-1])

    def one(member: tuple[Any, Array]) -> Array:
        return jax.nn.softmax(network.apply({"params": member[0]}, squashed, member[1]).T, axis=0)

    return jax.lax.map(one, (networks["params"], networks["relevance"]))


def class_probabilities(
    networks: Networks, features: Float32[np.ndarray, "features *grid"]
) -> Float32[np.ndarray, "networks classes *grid"]:
    """Each network's answer at each site, in chunks of one size."""
    flat = features.reshape(len(features), -1)
    networks = jax.device_put(networks)
    chunks = []
    for start in range(0, flat.shape[1], _CHUNK_ROWS):
        chunk = flat[:, start : start + _CHUNK_ROWS]
        chunks.append(_apply(networks, np.pad(chunk, ((0, 0), (0, _CHUNK_ROWS - chunk.shape[1])))))
    answers = np.concatenate(chunks, axis=-1)[..., : flat.shape[1]]
    return answers.reshape(*answers.shape[:2], *features.shape[1:])
