"""From signals and labels to the `Field` that q is computed on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, Int

from pgvi.compiling import hasty_jit
from pgvi.tmc.labeler import emission, features, trees
from pgvi.tmc.labeler.smoother import DIRECTIONS, Field, to_hops, trace_curves
from pgvi.tmc.labeler.tiles import Pack, Tile

Params = dict[str, Any]

# No forest rules a class out: its probability is raised by this much.
_DOUBT = 0.01


class Reading(NamedTuple):
    """What the signal alone says of a pack's sites."""

    context: Float32[np.ndarray, "forests classes sites"]
    observed: Float32[np.ndarray, " sites"]  # the share of the channels
    seen: emission.Observations
    links: Any  # the last three members of a Field


def read_tile(params: Params, signals: Sequence[np.ndarray], tile: Tile) -> np.ndarray:
    """The standardised signal in a tile's window."""
    return features.standardise(signals[tile.item][tile.window], params["scaling"])


def read_pack(params: Params, signals: Sequence[np.ndarray], pack: Pack) -> Reading:
    directions = DIRECTIONS[len(pack.tiles[0].shape)]
    order = np.tile(np.arange(pack.sites, dtype=np.int32), (len(directions), 1))
    strength = np.zeros(order.shape, np.float32)
    contrasts = np.zeros((2, *order.shape), np.float32)
    scaled = [read_tile(params, signals, tile) for tile in pack.tiles]
    described = [features.describe(signal, params["scaling"]) for signal in scaled]
    for tile, span, maps in zip(pack.tiles, pack.spans, described, strict=True):
        visits, strength[:, span] = trace_curves(tile.shape)
        order[:, span] = visits + span.start
        by_site = features.contrasts(maps, params["usual_step"], directions)
        for curve, visit in enumerate(visits):
            contrasts[:, curve, span] = by_site[:, curve].reshape(2, -1).take(visit, axis=1)
    filled = [maps["signal", 1] for maps in described]
    components = (np.tensordot(params["scaling"]["components"], signal, 1) for signal in filled)
    table = [row for key in described[0] for row in pack.join(maps[key] for maps in described)]
    return Reading(
        context=trees.class_probabilities(params["forests"], table),
        observed=pack.join((~np.isnan(signal)).mean(0, np.float32) for signal in scaled),
        seen=emission.Observations(
            emission.encode(params["codebook"], pack.join(filled)),
            pack.join(map(emission.lagged, components)),
        ),
        links=jax.device_put((to_hops(order), strength, contrasts)),
    )


def make_field(
    reading: Reading,
    context: Float32[np.ndarray, "classes sites"],
    emitted: emission.Emission,
    nearness: Float32[np.ndarray, "classes sites"],
    labels: Int[np.ndarray, " sites"],
) -> Field:
    """The four sources: the trees' `context`, the two emissions, and the `nearness` of labels."""
    sources = _sources(context, emitted, reading.seen, reading.observed, nearness)
    return Field(sources, jax.device_put(labels.astype(np.int8)), *reading.links)


@hasty_jit()
def _sources(context: Array, emitted: Any, seen: Any, observed: Array, nearness: Array) -> Array:
    of_signal = [jnp.log(context + _DOUBT), *emission.log_likelihoods(emitted, seen)]
    return jnp.stack([*(source * observed for source in of_signal), nearness])
