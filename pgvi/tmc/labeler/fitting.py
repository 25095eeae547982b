"""Fitting: the forests, then the emission and the chains' weights in turn."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy import ndimage
from tqdm.auto import tqdm

from pgvi.tmc.labeler import calibration, emission, features, trees, tuning
from pgvi.tmc.labeler.fields import Params, read_tile
from pgvi.tmc.labeler.folds import FEWEST_TO_JUDGE, FOLDS, Folds, make_folds
from pgvi.tmc.labeler.labelling import label_probabilities
from pgvi.tmc.labeler.quizzes import abridge
from pgvi.tmc.labeler.study import Study
from pgvi.tmc.labeler.tiles import Tile, cut_tiles, pack_tiles, tile_sites

_SAMPLED_SITES = 2**15
_CODEBOOK_SITES = 4096
_BALANCE = 0.8
# Where a class has fewer labels than _SCARCE, the trees also take the sites this near to them,
# unless they differ by more than _ALIKE times the usual step.
_SCARCE, _BESIDE, _ALIKE = 10, 3, 4
# The weights are chosen on all tiles with labels, or on a random part of a large input.
_STUDIED_SHARE, _FEWEST_STUDIED_SITES, _MOST_STUDIED_NUMBERS = 1 / 16, 2**18, 2**23


class Fitted(NamedTuple):
    """The parameters, each signal's label probabilities, and their estimated error (or None)."""

    params: Params
    probabilities: list[np.ndarray]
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
    params: Params = {"scaling": features.fit_scaling(sample)}
    standardised = features.standardise(sample[:_CODEBOOK_SITES], params["scaling"])
    params["codebook"] = emission.fit_codebook(standardised, rng)
    sites = tile_sites(channels, axes, classes)
    tiles = cut_tiles([grid.shape for grid in labels], sites)
    folds = make_folds(labels, classes)
    params["forests"] = _grow_forests(params, signals, labels, folds, tiles, rng)
    studied = _choose_tiles(tiles, folds, classes, rng)
    params["usual_step"] = features.mean_square_step(
        read_tile(params, signals, tile) for tile in studied
    )
    study = Study(params, signals, labels, folds, pack_tiles(studied, sites), rng)
    learnt, answers = _learn_chains(study, tuning.PRIORS[axes], rng, progress)
    params |= learnt
    del study, folds  # for their memory
    found = label_probabilities(params, signals, labels, progress=progress)
    error = calibration.estimate_error(answers, params["with_labels"], found, labels)
    return Fitted(params, found, error)


def _learn_chains(
    study: Study, priors: Sequence[tuning.Prior], rng: np.random.Generator, progress: bool
) -> tuple[Params, calibration.Answers]:
    """The emission and the two settings, and the answers given with the other labels shown."""
    with tqdm(total=3, desc="chains", unit="round", leave=False, disable=not progress) as bar:
        choice = tuning.choose(abridge(study.quiz(priors[0].mean), rng), priors)
        bar.update()
        study.quiz(choice.weights)  # for its step of EM
        weights = tuning.refine(abridge(study.quiz(choice.weights), rng), choice).weights
        answers = calibration.collect(study.quiz(weights))
        bar.update()
        # Where labels are dense the signal may get no weight, so new data needs its own setting.
        quizzes = abridge(study.quiz_without_labels(priors[0].mean), rng)
        alone = tuning.refine(quizzes, tuning.choose(quizzes, priors))
        answers_alone = calibration.collect(study.quiz_without_labels(alone.weights))
        bar.update()
    if answers.worth.sum() < FEWEST_TO_JUDGE and alone.prior is tuning.FINE:
        # Smoothing erased a known label, which a few folds may be too small to show.
        weights, answers = alone.weights, answers_alone
    return {
        "emission": study.fit_emission(),
        "with_labels": {"weights": weights, **calibration.calibrate(answers)},
        "without_labels": {"weights": alone.weights, **calibration.calibrate(answers_alone)},
    }, answers


def _sample_sites(signals: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Observations (sites, channels) from all over the input, in random order."""
    sizes = np.array([math.prod(signal.shape[:-1]) for signal in signals])
    counts = rng.multinomial(_SAMPLED_SITES, sizes / sizes.sum())
    parts = [
        signal[tuple(rng.integers(side, size=count) for side in signal.shape[:-1])]
        for signal, count in zip(signals, counts, strict=True)
    ]
    return rng.permutation(np.concatenate(parts, dtype=float))


def _grow_forests(
    params: Params,
    signals: Sequence[np.ndarray],
    labels: Sequence[np.ndarray],
    folds: Folds,
    tiles: Sequence[Tile],
    rng: np.random.Generator,
) -> trees.Forest:
    """A forest for each fold, which sees none of that fold's labels."""
    chances = _chances(folds.counts, FOLDS * trees.ROWS)
    parts = []
    for tile in tiles:
        known, fold, worth = (
            grids[tile.item][tile.window][tile.core] for grids in (labels, folds.fold, folds.worth)
        )
        if (is_scarce := np.append(folds.counts < _SCARCE, False)[known]).any():
            signal = read_tile(params, signals, tile)[:, *tile.core]
            known, fold, worth = _widen(signal, is_scarce, known, fold, worth)
        is_chosen = known >= 0
        is_chosen[is_chosen] = rng.random(is_chosen.sum()) < chances[known[is_chosen]]
        if is_chosen.any():
            maps = features.describe(read_tile(params, signals, tile), params["scaling"])
            rows = np.concatenate([part[:, *tile.core][:, is_chosen] for part in maps.values()])
            parts.append((rows, known[is_chosen], fold[is_chosen], worth[is_chosen]))
    table, known, fold, worth = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
    # Rare classes count for more than their share, or a chain would hold it against them often.
    weight = worth / chances[known]
    weight /= np.bincount(known, weight)[known] ** _BALANCE
    forests = []
    for hidden in range(FOLDS):
        rows = np.flatnonzero((fold != hidden) | folds.is_lone[known])
        chance = _chances(np.bincount(known[rows]), trees.ROWS)[known[rows]]
        kept = np.argsort(rng.random(len(rows)) / chance)[: trees.ROWS]
        rows, shown = rows[kept], weight[rows[kept]] / chance[kept]
        forests.append(
            trees.grow(
                table[:, rows],
                known[rows],
                shown,
                features.interest(maps),
                features.credit(maps),
                len(folds.counts),
                rng,
            )
        )
    return jax.tree.map(lambda *parts: np.stack(parts), *forests)


def _widen(
    signal: np.ndarray, is_scarce: np.ndarray, known: np.ndarray, *others: np.ndarray
) -> list[np.ndarray]:
    """Copy the scarce labels to the unknown sites beside them that differ only by noise.

    Between single examples of two classes any feature would do, and most are noise.
    """
    distance, nearest = ndimage.distance_transform_edt(~is_scarce, return_indices=True)
    signal = np.nan_to_num(signal)
    noise = np.median(np.linalg.norm(signal - features.shifted(signal, (1,)), axis=0))
    is_alike = np.linalg.norm(signal - signal[:, *nearest], axis=0) <= _ALIKE * noise
    is_beside = (known < 0) & (distance <= _BESIDE) & is_alike
    return [np.where(is_beside, grid[*nearest], grid) for grid in (known, *others)]


def _chances(counts: np.ndarray, room: int) -> np.ndarray:
    """The share of each class's labels to keep, so that about `room` are left, rare ones first."""
    if counts.sum() <= room:
        return np.ones(len(counts))
    roots = np.sqrt(np.maximum(counts, 1))
    return np.minimum(1, room / roots.sum() / roots)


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
