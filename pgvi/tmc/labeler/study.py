"""Hiding known labels: the fields in which they are to be predicted."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from pgvi.tmc.labeler import emission
from pgvi.tmc.labeler.fields import Distances, Params, make_field, read_pack
from pgvi.tmc.labeler.folds import FOLDS, Folds
from pgvi.tmc.labeler.smoother import Field, log_posterior
from pgvi.tmc.labeler.tiles import Pack
from pgvi.tmc.labeler.tuning import Quiz


class Study:
    """The packs on which labels are hidden and predicted, with an emission for each fold."""

    def __init__(
        self,
        params: Params,
        signals: Sequence[np.ndarray],
        labels: Sequence[np.ndarray],
        folds: Folds,
        packs: Sequence[Pack],
    ) -> None:
        self.packs, self.folds, self.labels = packs, folds, labels
        self.readings = [read_pack(params, signals, pack) for pack in packs]
        self.codes = np.concatenate([reading.codes for reading in self.readings])
        contexts = np.concatenate([reading.context for reading in self.readings], axis=-1)
        self.log_ratios = [emission.fit_log_ratios(self.codes, context) for context in contexts]
        self.nearness = [self._nearness(fold) for fold in range(FOLDS)]

    def _nearness(self, fold: int) -> list[np.ndarray]:
        distances = {
            item: Distances(
                np.where(self.folds.fold[item] == fold, -1, self.labels[item]),
                len(self.folds.counts),
            )
            for item in {tile.item for pack in self.packs for tile in pack.tiles}
        }
        return [
            pack.join(distances[tile.item].nearness(tile) for tile in pack.tiles)
            for pack in self.packs
        ]

    def _quiz(self, index: int, field: Field, context: np.ndarray, is_hidden: np.ndarray) -> Quiz:
        pack = self.packs[index]
        sites = np.flatnonzero(is_hidden)
        answers, fold = pack.read(self.labels, -1)[sites], pack.read(self.folds.fold, -1)[sites]
        # No weight can help with a class that has no label outside the hidden fold.
        is_fair = self.folds.counts.sum(axis=1)[answers] > self.folds.counts[answers, fold]
        worth = pack.read(self.folds.worth)[sites].astype(float)
        return Quiz(field, sites, answers, worth * is_fair, context[:, sites])

    def quizzes(self) -> list[Quiz]:
        """For each fold and pack, the field that shows all other folds."""
        quizzes = []
        for fold in range(FOLDS):
            for index, (pack, reading) in enumerate(zip(self.packs, self.readings, strict=True)):
                is_hidden = pack.read(self.folds.fold, -1) == fold
                shown = np.where(is_hidden, -1, pack.read(self.labels, -1))
                context, nearness = reading.context[fold], self.nearness[fold][index]
                field = make_field(reading, context, self.log_ratios[fold], nearness, shown)
                quizzes.append(self._quiz(index, field, context, is_hidden))
        return quizzes

    def update_emission(self, quizzes: Sequence[Quiz], weights: np.ndarray) -> None:
        """One step of variational EM for each fold."""
        for fold in range(FOLDS):
            own = quizzes[fold * len(self.packs) : (fold + 1) * len(self.packs)]
            log_q = np.concatenate([log_posterior(weights, quiz.field) for quiz in own], axis=1)
            self.log_ratios[fold] = emission.fit_log_ratios(self.codes, np.exp(log_q))

    def quizzes_without_labels(self) -> list[Quiz]:
        """For each pack, a field with no label; each site hears the network that missed its own."""
        quizzes, log_ratios = [], np.mean(self.log_ratios, axis=0)
        for index, (pack, reading) in enumerate(zip(self.packs, self.readings, strict=True)):
            grids = (self.folds.fold[tile.item][tile.window] for tile in pack.tiles)
            nearest = pack.join(grid[*_nearest_known(grid)] for grid in grids)
            context = np.take_along_axis(reading.context, nearest[None, None], axis=0)[0]
            unknown = np.full(pack.sites, -1)
            field = make_field(reading, context, log_ratios, np.zeros_like(context), unknown)
            quizzes.append(self._quiz(index, field, context, pack.read(self.labels, -1) >= 0))
        return quizzes


def _nearest_known(grid: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(grid < 0, return_distances=False, return_indices=True)
