"""Fitting: the evidence networks, then the emission and the chains' weights in turn."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from pgvi.tmc.labeler import emission, evidence, features, tuning
from pgvi.tmc.labeler.fields import Params, read_tile
from pgvi.tmc.labeler.folds import FOLDS, Folds, make_folds
from pgvi.tmc.labeler.study import Study
from pgvi.tmc.labeler.tiles import Tile, cut_tiles, pack_tiles, tile_sites

_SAMPLED_SITES = 2**15
_CODEBOOK_SITES = 4096
# However many labels there are, the networks see at least this many of each class.
_FEWEST_OF_A_CLASS = 32
# The weights are chosen on all tiles with labels, or on a random part of a large input.
_STUDIED_SHARE, _FEWEST_STUDIED_SITES, _MOST_STUDIED_NUMBERS = 1 / 16, 2**18, 2**23


class Fitted(NamedTuple):
    """The parameters, and the share of hidden labels predicted wrongly (None if too few)."""

    params: Params
    error: float | None


def fit(
    signals: Sequence[np.ndarray],
    labels: Sequence[np.ndarray],
    classes: int,
    seed: int = 0,
    *,
    progress: bool = False,
) -> Fitted:
    """Learn from partly labelled sequences or images.

    Args:
        signals: Arrays (steps, channels) or (height, width, channels), NaN where missing.
        labels: For each signal, integers over its grid, from 0 to `classes` - 1 or -1 if unknown.
            At least two classes must occur.
    """
    rng = np.random.default_rng(seed)
    axes, channels = labels[0].ndim, signals[0].shape[-1]
    sample = _sample_sites(signals, rng)
    params: Params = {"scaling": features.fit_scaling(sample, 0.02)}
    standardised = features.standardise(sample[:_CODEBOOK_SITES], params["scaling"])
    params["codebook"] = emission.fit_codebook(standardised, rng)
    sites = tile_sites(channels, axes, classes)
    tiles = cut_tiles([grid.shape for grid in labels], sites)
    folds = make_folds(labels, classes)
    params["networks"] = _fit_networks(params, signals, labels, folds, tiles, rng, progress)
    studied = _choose_tiles(tiles, folds, classes, rng)
    params["usual_step"] = features.mean_square_step(
        read_tile(params, signals, tile) for tile in studied
    )
    study = Study(params, signals, labels, folds, pack_tiles(studied, sites))
    prior = tuning.PRIORS[axes]
    weights = prior.mean
    with tqdm(total=3, desc="chains", unit="round", leave=False, disable=not progress) as bar:
        for step in (1.0, 0.5):
            weights = tuning.search(quizzes := study.quizzes(), prior, weights, step)
            study.update_emission(quizzes, weights)
            bar.update()
        params["with_labels"], error = tuning.calibrate(quizzes, weights)
        params["log_ratios"] = np.mean(study.log_ratios, axis=0)
        # Where labels are dense the signal may get no weight, so new data needs its own setting.
        quizzes, weights = study.quizzes_without_labels(), prior.mean
        for step in (1.0, 0.5):
            weights = tuning.search(quizzes, prior, weights, step)
        params["without_labels"], _ = tuning.calibrate(quizzes, weights)
        bar.update()
    return Fitted(params, error)


def _sample_sites(signals: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Observations (sites, channels) from all over the input, in random order."""
    sizes = np.array([math.prod(signal.shape[:-1]) for signal in signals])
    counts = rng.multinomial(_SAMPLED_SITES, sizes / sizes.sum())
    parts = [
        signal[tuple(rng.integers(side, size=count) for side in signal.shape[:-1])]
        for signal, count in zip(signals, counts, strict=True)
    ]
    return rng.permutation(np.concatenate(parts))


def _fit_networks(
    params: Params,
    signals: Sequence[np.ndarray],
    labels: Sequence[np.ndarray],
    folds: Folds,
    tiles: Sequence[Tile],
    rng: np.random.Generator,
    progress: bool,
) -> evidence.Networks:
    """A network for each fold, which sees none of that fold's labels."""
    classes = len(folds.counts)
    room = evidence.TABLE_ROWS - classes * _FEWEST_OF_A_CLASS
    wanted = _FEWEST_OF_A_CLASS + room * folds.counts.sum(axis=1) / folds.counts.sum()
    chances = wanted / np.maximum(folds.counts.sum(axis=1), 1)
    parts = []
    for tile in tiles:
        known, fold, worth = (
            grids[tile.item][tile.window][tile.core] for grids in (labels, folds.fold, folds.worth)
        )
        is_chosen = known >= 0
        is_chosen[is_chosen] = rng.random(is_chosen.sum()) < chances[known[is_chosen]]
        if is_chosen.any():
            maps = features.describe(read_tile(params, signals, tile))[:, *tile.core]
            parts.append(
                (maps[:, is_chosen].T, known[is_chosen], fold[is_chosen], worth[is_chosen])
            )
    rows = rng.permutation(sum(len(part[1]) for part in parts))[: evidence.TABLE_ROWS]
    table, known, fold, worth = (np.concatenate(part)[rows] for part in zip(*parts, strict=True))
    weights = worth.astype(float) * ((fold != np.arange(FOLDS)[:, None]) + 1e-9)
    return evidence.fit_networks(table, known, weights, classes, rng, progress)


def _choose_tiles(
    tiles: Sequence[Tile], folds: Folds, classes: int, rng: np.random.Generator
) -> list[Tile]:
    worth = np.array(
        [folds.worth[tile.item][tile.window][tile.core].sum(dtype=float) for tile in tiles]
    )
    sizes = np.array([math.prod(tile.shape) for tile in tiles])
    budget = max(_FEWEST_STUDIED_SITES, sizes.sum() * _STUDIED_SHARE)
    budget = min(budget, _MOST_STUDIED_NUMBERS / classes)
    order = rng.choice(len(tiles), np.count_nonzero(worth), replace=False, p=worth / worth.sum())
    count = max(1, int(np.searchsorted(np.cumsum(sizes[order]), budget, side="right")))
    return [tiles[index] for index in np.sort(order[:count])]
