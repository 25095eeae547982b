"""Randomised trees, from a site's features to the probability of its class.

A tree is a list of splits. Split s moves the sites of leaf `parent[s]` whose `feature[s]` exceeds
`threshold[s]` to the new leaf s + 1, so growing and applying a tree are dense array operations.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Float32, Int

from pgvi.compiling import hasty_jit
from pgvi.padding import bucket, pad_rows

# Every forest grows on a table of this many rows, so that one program serves any number of labels.
ROWS = 1024
_TREES = 20
_LEAVES = 64
# A split is the best of _PAIRS × _FEATURES_PER_PAIR random ones.
_PAIRS, _FEATURES_PER_PAIR = 8, 4
_FOCUS = 0.5
_PURE = 2e-4
_CHUNK_SITES = 8192
# Tables are padded to these, so that most inputs share one program.
_FEWEST_FEATURES, _CLASS_GRAIN = 640, 4

# "parent", "feature" and "threshold" are (trees, splits), "splits" is (trees,), and "leaves" is
# (trees, classes, leaves). Several forests have one more leading axis.
Forest = dict[str, Any]


def _impurity(mass: Float[Array, "classes *nodes"]) -> Float[Array, "*nodes"]:
    total = mass.sum(axis=0)
    return total - (mass**2).sum(axis=0) / jnp.maximum(total, 1e-12)


def _grow_tree(
    table: Float[Array, "features rows"],
    is_class: Float[Array, "classes rows"],
    interest: Float[Array, " features"],
    credit: Float[Array, " features"],
    usefulness: Float[Array, " features"],
    draws: dict[str, Array],
) -> tuple[Array, Forest]:
    mass = is_class * draws["weight"]
    chance = (1 - _FOCUS) * interest + _FOCUS * usefulness / usefulness.sum()
    candidates = jnp.searchsorted(jnp.cumsum(chance) / chance.sum(), draws["feature"])
    target = is_class.argmax(axis=0)

    def split(state: tuple[Array, Forest, Array, Array]) -> tuple[Array, Forest, Array, Array]:
        leaf_of, tree, need, usefulness = state
        step, parent = tree["splits"], need.argmax()
        inside = (leaf_of == parent) & (draws["weight"] > 0)
        # A threshold lies between two random rows of the leaf, which are of different classes.
        ranks = lax.dynamic_slice_in_dim(draws["ranks"], step, _PAIRS)
        first = jnp.where(inside, ranks, 0).max(axis=1) % ROWS
        is_other = inside & (target != target[first][:, None])
        second = jnp.where(is_other, ranks, 0).max(axis=1) % ROWS
        features = candidates[step]
        low, high = table[features, first[:, None]], table[features, second[:, None]]
        features, thresholds = features.ravel(), (low + draws["mix"][step] * (high - low)).ravel()
        is_above = inside & (table[features] > thresholds[:, None])
        above = jnp.einsum("kr,cr->kc", mass, is_above.astype(mass.dtype))
        whole = tree["leaves"][:, parent]
        sides = jnp.stack([jnp.maximum(whole[:, None] - above, 0), above], axis=1)
        impurity = _impurity(sides)
        gains = jnp.maximum(_impurity(whole) - impurity.sum(axis=0), 0)
        best = (gains * credit[features]).argmax()
        children = jnp.stack([parent, step + 1])
        tree = {
            "splits": step + 1,
            "parent": tree["parent"].at[step].set(parent),
            "feature": tree["feature"].at[step].set(features[best]),
            "threshold": tree["threshold"].at[step].set(thresholds[best]),
            "leaves": tree["leaves"].at[:, children].set(sides[:, :, best]),
        }
        gain = gains[best]
        # A leaf that cannot be split, since its rows are alike, must give the others their turn.
        need = need.at[children].set(
            jnp.minimum(impurity[:, best], need[parent] * (0.5 + 0.5 * (gain > 1e-6)))
        )
        leaf_of = jnp.where(is_above[best], step + 1, leaf_of)
        return leaf_of, tree, need, usefulness.at[features[best]].add(gain)

    def goes_on(state: tuple[Array, Forest, Array, Array]) -> Array:
        return (state[1]["splits"] < _LEAVES - 1) & (state[2].max() > _PURE)

    leaves = jnp.zeros((len(mass), _LEAVES), mass.dtype).at[:, 0].set(mass.sum(axis=1))
    none = jnp.zeros(_LEAVES - 1, jnp.int32)
    tree = {
        "splits": jnp.int32(0),
        "parent": none,
        "feature": none,
        "threshold": none.astype(table.dtype),
    }
    start = jnp.zeros(ROWS, jnp.int32), tree | {"leaves": leaves}, _impurity(leaves), usefulness
    _, tree, _, usefulness = lax.while_loop(goes_on, split, start)
    return usefulness, tree


@hasty_jit()
def _grow(
    table: Array, is_class: Array, interest: Array, credit: Array, draws: dict[str, Array]
) -> Forest:
    """Later trees try more often the features that have served the earlier ones."""
    return lax.scan(
        lambda *step: _grow_tree(table, is_class, interest, credit, *step), interest, draws
    )[1]


def grow(
    table: Float32[np.ndarray, "features rows"],
    target: Int[np.ndarray, " rows"],
    weight: Float[np.ndarray, " rows"],
    interest: Float[np.ndarray, " features"],
    credit: Float[np.ndarray, " features"],
    classes: int,
    rng: np.random.Generator,
) -> Forest:
    """A forest on up to `ROWS` weighted rows.

    `interest` is how often to try each feature at first, and `credit` scales what its splits gain.
    """
    features, rows = table.shape
    tried = (_TREES, _LEAVES - 1, _PAIRS, _FEATURES_PER_PAIR)
    weights = weight / weight.sum() * rng.exponential(size=(_TREES, rows))
    ranks = rng.integers(1, 2**31 // ROWS, size=(_LEAVES + _PAIRS + _TREES, ROWS), dtype=np.int32)
    ranks *= ROWS
    ranks += np.arange(ROWS, dtype=np.int32)
    draws = {
        "weight": np.pad(weights, ((0, 0), (0, ROWS - rows))).astype(np.float32),
        "feature": rng.random(tried, np.float32),
        "mix": rng.uniform(0.05, 0.95, tried).astype(np.float32),
        "ranks": np.stack([rng.permutation(ranks)[: _LEAVES + _PAIRS] for _ in range(_TREES)]),
    }
    room = max(bucket(features), _FEWEST_FEATURES)
    padded = np.pad(table, ((0, room - features), (0, ROWS - rows)))
    is_class = np.arange(-(-classes // _CLASS_GRAIN) * _CLASS_GRAIN)[:, None] == pad_rows(
        target, ROWS, -1
    )
    interest = pad_rows(interest / interest.sum(), room).astype(np.float32)
    credit = pad_rows(credit, room).astype(np.float32)
    forest = jax.tree.map(
        np.array, _grow(padded, is_class.astype(np.float32), interest, credit, draws)
    )
    leaves = forest["leaves"][:, :classes] + 1e-12
    return forest | {"leaves": leaves / leaves.sum(axis=1, keepdims=True)}


@jax.jit
def _apply(forests: Forest, table: Float[Array, "features sites"]) -> Array:
    def add_tree(total: Array, tree: Forest) -> tuple[Array, None]:
        def split(step: Array, leaf_of: Array) -> Array:
            is_above = table[tree["feature"][step]] > tree["threshold"][step]
            return jnp.where(is_above & (leaf_of == tree["parent"][step]), step + 1, leaf_of)

        leaf_of = lax.fori_loop(0, tree["splits"], split, jnp.zeros(table.shape[1], jnp.int32))
        return total + tree["leaves"].T.at[leaf_of].get(mode="promise_in_bounds"), None

    def vote(forest: Forest) -> Array:
        trees, classes, _ = forest["leaves"].shape
        start = jnp.zeros((table.shape[1], classes), table.dtype)
        return lax.scan(add_tree, start, forest)[0].T / trees

    return lax.map(vote, forests)


def class_probabilities(
    forests: Forest, table: Sequence[Float32[np.ndarray, " sites"]]
) -> Float32[np.ndarray, "forests classes sites"]:
    """Each forest's answer at each site, in chunks of one size."""
    features, sites = len(table), len(table[0])
    forests = jax.device_put(forests)
    answers = np.empty((len(forests["leaves"]), forests["leaves"].shape[2], sites), np.float32)
    for start in range(0, sites, _CHUNK_SITES):
        size = min(_CHUNK_SITES, sites - start)
        chunk = np.zeros((bucket(features), _CHUNK_SITES), np.float32)
        np.stack([row[start : start + size] for row in table], out=chunk[:features, :size])
        answers[..., start : start + size] = np.asarray(_apply(forests, chunk))[..., :size]
    return answers
