"""The probability of each label under a fitted model."""

from collections.abc import Sequence

import numpy as np
from tqdm.auto import tqdm

from pgvi.tmc.exact import Chain
from pgvi.tmc.labeler.calibration import calibrated
from pgvi.tmc.labeler.distances import Distances, measure, step_costs
from pgvi.tmc.labeler.fields import Params, make_field, read_pack
from pgvi.tmc.labeler.smoother import Field, as_chain, log_posterior
from pgvi.tmc.labeler.tiles import Pack, Tile, cut_tiles, pack_tiles, tile_sites


def label_probabilities(
    params: Params,
    signals: Sequence[np.ndarray],
    labels: Sequence[np.ndarray],
    *,
    progress: bool = False,
) -> list[np.ndarray]:
    """Calibrated probabilities (*grid, classes) for each signal; the arguments are as in `fit`."""
    classes = len(params["emission"]["log_scale"])
    sites = tile_sites(signals[0].shape[-1], labels[0].ndim, classes)
    tiles = cut_tiles([grid.shape for grid in labels], sites)
    names = [_setting_name(grid) for grid in labels]
    work = [
        (params[name], pack)
        for name in sorted(set(names))
        for pack in pack_tiles((tile for tile in tiles if names[tile.item] == name), sites)
    ]
    distances = [
        measure(grid, classes, step_costs(signal, params["scaling"]) if grid.max() >= 0 else None)
        for signal, grid in zip(signals, labels, strict=True)
    ]
    results = [np.empty((*grid.shape, classes), np.float32) for grid in labels]
    for setting, pack in tqdm(work, "labelling", unit="tile", leave=False, disable=not progress):
        field, context = _field(params, signals, labels, distances, pack)
        log_q = np.asarray(log_posterior(setting["weights"], field))
        known = np.asarray(field.labels)
        is_given = known == np.arange(classes)[:, None]
        pack.write(np.where(known < 0, calibrated(log_q, context, setting), is_given), results)
    return results


def label_chain(params: Params, signal: np.ndarray, labels: np.ndarray) -> Chain:
    """q over the labels of one whole sequence, for `pgvi.tmc.smooth` and `pgvi.tmc.best_path`."""
    whole = (slice(0, len(labels)),)
    pack = Pack([Tile(0, whole, whole)])
    distances = measure(labels, len(params["emission"]["log_scale"]))
    field, _ = _field(params, [signal], [labels], [distances], pack)
    unpadded = Field(*(np.asarray(part)[..., : len(labels)] for part in field))
    return as_chain(params[_setting_name(labels)]["weights"], unpadded)


def _setting_name(labels: np.ndarray) -> str:
    return "with_labels" if labels.max() >= 0 else "without_labels"


def _field(
    params: Params,
    signals: Sequence[np.ndarray],
    labels: Sequence[np.ndarray],
    distances: Sequence[Distances],
    pack: Pack,
) -> tuple[Field, np.ndarray]:
    """A pack's field, and the mean of the forests' answers that went into it."""
    reading = read_pack(params, signals, pack)
    context = reading.context.mean(axis=0)
    nearness = pack.join(distances[tile.item].nearness(tile) for tile in pack.tiles)
    field = make_field(reading, context, params["emission"], nearness, pack.read(labels, -1))
    return field, np.where(reading.observed > 0, context, np.float32(1 / len(context)))
