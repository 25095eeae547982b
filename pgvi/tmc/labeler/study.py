"""Hiding known labels: the fields in which they are to be predicted."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from pgvi.tmc.labeler import emission
from pgvi.tmc.labeler.distances import measure, step_costs
from pgvi.tmc.labeler.fields import Params, make_field, read_pack
from pgvi.tmc.labeler.folds import FOLDS, Folds
from pgvi.tmc.labeler.quizzes import Quiz
from pgvi.tmc.labeler.smoother import Field, log_posterior
from pgvi.tmc.labeler.tiles import Pack

# Folds are quizzed until their labels are worth this much.
_ENOUGH_WORTH = 2000
_MOST_EMISSION_SITES = 2**14
# By the number of grid axes. A pixel teaches a class's emission less if another class's labels are
# nearer, or else EM would confirm the trees' mistakes about colours that no stroke has met.
_CAUTION = {1: 0.0, 2: 0.4}


class Study:
    """The packs on which labels are hidden and predicted, with an emission for each fold."""

    def __init__(
        self,
        params: Params,
        signals: Sequence[np.ndarray],
        labels: Sequence[np.ndarray],
        folds: Folds,
        packs: Sequence[Pack],
        rng: np.random.Generator,
    ) -> None:
        self.packs, self.folds, self.labels = packs, folds, labels
        self.components = len(params["scaling"]["components"])
        self.readings = [read_pack(params, signals, pack) for pack in packs]
        worth = sum(pack.read(folds.worth).sum(dtype=float) for pack in packs)
        self.quizzed = range(min(FOLDS, math.ceil(FOLDS * _ENOUGH_WORTH / worth)))
        items = {tile.item for pack in packs for tile in pack.tiles}
        self.costs = {item: step_costs(signals[item], params["scaling"]) for item in items}
        self.nearness = [self._nearness(fold) for fold in self.quizzed]

        is_whole = np.concatenate([reading.observed > 0.5 for reading in self.readings])
        self.sampled = np.sort(rng.permutation(np.flatnonzero(is_whole))[:_MOST_EMISSION_SITES])
        seen = zip(*(reading.seen for reading in self.readings), strict=True)
        self.seen = emission.Observations(*map(self._sample, seen))
        self.posteriors = self._sample([reading.context[self.quizzed] for reading in self.readings])
        near = np.stack([self._sample(parts) for parts in self.nearness])
        self.trust = np.exp(_CAUTION[labels[0].ndim] * (near - near.max(axis=1, keepdims=True)))

    def _sample(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(parts, axis=-1)[..., self.sampled]

    def fit_emission(self, fold: int | None = None) -> emission.Emission:
        """Under q as it last was with that fold hidden, or under the mean over the folds."""
        if fold is None:
            posterior = (self.posteriors * self.trust).mean(axis=0)
        else:
            posterior = self.posteriors[fold] * self.trust[fold]
        return emission.fit(self.seen, posterior, self.components)

    def _nearness(self, fold: int) -> list[np.ndarray]:
        distances = {
            item: measure(
                np.where(self.folds.fold[item] == fold, -1, self.labels[item]),
                len(self.folds.counts),
                costs,
            )
            for item, costs in self.costs.items()
        }
        return [
            pack.join(distances[tile.item].nearness(tile) for tile in pack.tiles)
            for pack in self.packs
        ]

    def _quiz(
        self,
        index: int,
        field: Field,
        log_q: np.ndarray,
        context: np.ndarray,
        is_hidden: np.ndarray,
    ) -> Quiz:
        pack = self.packs[index]
        sites = np.flatnonzero(is_hidden)
        answers = pack.read(self.labels, -1)[sites]
        worth = pack.read(self.folds.worth)[sites].astype(float)
        return Quiz(field, sites, answers, worth, context[:, sites], log_q[:, sites])

    def quiz(self, weights: np.ndarray) -> list[Quiz]:
        """Predict each fold from the others: one step of variational EM for the emissions."""
        quizzes = []
        for fold in self.quizzed:
            emitted, posteriors = self.fit_emission(fold), []
            for index, (pack, reading) in enumerate(zip(self.packs, self.readings, strict=True)):
                is_hidden = pack.read(self.folds.fold, -1) == fold
                shown = np.where(is_hidden, -1, pack.read(self.labels, -1))
                context, nearness = reading.context[fold], self.nearness[fold][index]
                field = make_field(reading, context, emitted, nearness, shown)
                posteriors.append(np.asarray(log_posterior(weights, field)))
                quizzes.append(self._quiz(index, field, posteriors[-1], context, is_hidden))
            self.posteriors[fold] = np.exp(self._sample(posteriors))
        return quizzes

    def quiz_without_labels(self, weights: np.ndarray) -> list[Quiz]:
        """Predict all labels at once. A site hears the forest that missed the nearest label."""
        quizzes, emitted = [], self.fit_emission()
        for index, (pack, reading) in enumerate(zip(self.packs, self.readings, strict=True)):
            grids = (self.folds.fold[tile.item][tile.window] for tile in pack.tiles)
            nearest = pack.join(grid[*_nearest_known(grid)] for grid in grids)
            context = np.take_along_axis(reading.context, nearest[None, None], axis=0)[0]
            unknown = np.full(pack.sites, -1)
            field = make_field(reading, context, emitted, np.zeros_like(context), unknown)
            log_q = np.asarray(log_posterior(weights, field))
            quizzes.append(
                self._quiz(index, field, log_q, context, pack.read(self.folds.fold, -1) >= 0)
            )
        return quizzes


def _nearest_known(grid: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(grid < 0, return_distances=False, return_indices=True)
