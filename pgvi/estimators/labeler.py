"""What `SequenceLabeler` and `ImageSegmenter` have in common, which is nearly everything."""

import warnings
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pgvi.data.reading import MAX_CELLS, check_size
from pgvi.errors import InputError
from pgvi.estimators.classes import number_classes
from pgvi.estimators.columns import Plan
from pgvi.estimators.saving import Saveable
from pgvi.estimators.seeds import as_seed
from pgvi.estimators.signals import (
    Kind,
    as_label_grids,
    as_signals,
    split_labelled,
    split_unlabelled,
)
from pgvi.tmc import PRESETS, labeler
from pgvi.tmc.labeler import presets

DEFAULT_MODEL = "pgvi"


class Labeler(Saveable, BaseEstimator):
    """Labels every site (a step or a pixel) of some items from the few whose label is known."""

    _kind: ClassVar[Kind]

    def __init__(
        self, model: str = DEFAULT_MODEL, *, random_state: Any = None, verbose: bool = False
    ) -> None:
        self.model = model
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, x: Any, y: Any) -> "Labeler":
        """Learn from `x` and the known labels in `y`, and label the rest of `x`."""
        if not isinstance(self.model, str) or self.model not in (DEFAULT_MODEL, *PRESETS):
            choices = ", ".join([DEFAULT_MODEL, *PRESETS])
            raise InputError(f"unknown model {self.model!r}: choose from {choices}")
        seed = as_seed(self.random_state)
        items, given, is_several = split_labelled(x, y, self._kind)
        columns = self._plan_columns(items, given)
        signals = as_signals([self._read(item, columns) for item in items], self._kind)
        classes, labels = number_classes(as_label_grids(given, signals, self._kind))
        if len(classes) < 2:
            known = f"only the class {classes.tolist()[0]!r}" if len(classes) else "no label"
            raise InputError(
                f"{known} is known: label some {self._kind.sites} of at least two classes "
                "(-1, None, NaN and blanks mean unknown)"
            )
        _check_result_size(labels, classes, self._kind)
        _warn_of_background(labels, classes, self._kind)
        progress = bool(self.verbose)
        if self.model == DEFAULT_MODEL:
            fitted = labeler.fit(signals, labels, len(classes), seed, progress=progress)
        else:
            fitted = presets.fit(self.model, signals, labels, len(classes), seed, progress=progress)

        # Nothing is stored until all has gone well, so a failed fit leaves the last one whole.
        self.__dict__.pop("_transduction", None)
        self.model_, self.params_, self.estimated_error_ = self.model, fitted.params, fitted.error
        self.classes_, self.n_features_in_ = classes, signals[0].shape[-1]
        self.columns_, self.known_labels_ = columns, labels
        self.label_distributions_ = fitted.probabilities if is_several else fitted.probabilities[0]
        return self

    @property
    def transduction_(self) -> Any:
        """The likeliest class at each site of the fitted input; known labels are unchanged."""
        check_is_fitted(self)
        if "_transduction" not in vars(self):  # derived, and so left out of a saved model
            self._transduction = self._likeliest(self.label_distributions_)
        return self._transduction

    def predict_proba(self, x: Any) -> Any:
        """The probability of each of `classes_` at each site of new, unlabelled input."""
        check_is_fitted(self)
        items, is_several = split_unlabelled(x, self.n_features_in_, self._kind)
        found = self._probabilities(self._new_signals(items))
        return found if is_several else found[0]

    def predict(self, x: Any) -> Any:
        """The likeliest class at each site of new, unlabelled input."""
        return self._likeliest(self.predict_proba(x))

    def score(self, x: Any, y: Any) -> float:
        """The accuracy of `predict(x)` at the sites whose label `y` gives."""
        check_is_fitted(self)
        items, given, _ = split_labelled(x, y, self._kind)
        signals = self._new_signals(items)
        classes, labels = number_classes(as_label_grids(given, signals, self._kind))
        if not len(classes):
            raise InputError("no label is known, so there is nothing to score against")
        answers = self._likeliest(self._probabilities(signals))
        is_right = [
            answer[known >= 0] == classes.astype(object)[known[known >= 0]]
            for answer, known in zip(answers, labels, strict=True)
        ]
        return float(np.concatenate(is_right).mean())

    def suggest(self, n: int = 10) -> np.ndarray:
        """The `n` unknown sites most worth labelling next, best first; all, if there are fewer.

        Each row holds a site's indices, after its item's if a list was fitted. For one sequence
        the result is flat.
        """
        check_is_fitted(self)
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"n must be a whole number, at least 0, not {n!r}")
        found = self.label_distributions_
        if isinstance(found, list):
            return labeler.suggest(found, self.known_labels_, int(n))
        sites = labeler.suggest([found], self.known_labels_, int(n))[:, 1:]
        return sites if sites.shape[1] > 1 else sites[:, 0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _plan_columns(self, items: list[Any], labels: list[Any]) -> Plan | None:
        """How to use each column, where the items are tables."""
        return None

    def _read(self, item: Any, columns: Plan | None) -> Any:
        """The item as anything that NumPy takes for numbers."""
        raise NotImplementedError

    def _new_signals(self, items: list[Any]) -> list[np.ndarray]:
        signals = as_signals([self._read(item, self.columns_) for item in items], self._kind)
        if (channels := signals[0].shape[-1]) != self.n_features_in_:
            raise InputError(
                f"the {self._kind.item} has {channels} channel(s), but the model learnt from "
                f"{self.n_features_in_}"
            )
        return signals

    def _probabilities(self, signals: list[np.ndarray]) -> list[np.ndarray]:
        labels = [np.full(signal.shape[:-1], -1, np.int8) for signal in signals]
        _check_result_size(labels, self.classes_, self._kind)
        if self.model_ == DEFAULT_MODEL:
            _warn_of_other_scale(signals[0], self.params_["scaling"]["spread"], self._kind)
            progress = bool(self.verbose)
            return labeler.label_probabilities(self.params_, signals, labels, progress=progress)
        classes = len(self.classes_)
        return presets.label_probabilities(self.model_, self.params_, signals, labels, classes)

    def _likeliest(self, probabilities: Any) -> Any:
        if isinstance(probabilities, list):
            return [self._likeliest(part) for part in probabilities]
        return self.classes_[probabilities.argmax(axis=-1)]


def _warn_of_background(labels: list[np.ndarray], classes: np.ndarray, kind: Kind) -> None:
    """Other libraries mark unknown labels with 0, and -1 turns into 255 in an array of bytes."""
    if all(grid.min() >= 0 for grid in labels):
        counts = np.sum([np.bincount(grid.ravel(), minlength=len(classes)) for grid in labels], 0)
        if counts.max() > 0.8 * counts.sum():
            warnings.warn(
                f"all {kind.sites} are labelled, most of them {classes.tolist()[counts.argmax()]!r}"
                ", so nothing is filled in: if that means unknown, write -1 in its place",
                stacklevel=3,
            )


def _warn_of_other_scale(signal: np.ndarray, spread: np.ndarray, kind: Kind) -> None:
    """Such as 0 to 1 after 0 to 255, which would give one class everywhere."""
    sample = signal[:: len(signal) // 1000 + 1].reshape(-1, len(spread))[:100_000].astype(float)
    if len(sample := sample[~np.isnan(sample).any(axis=1)]) < 500:
        return
    ratios = np.ptp(np.quantile(sample, [0.02, 0.98], axis=0), axis=0) / (2 * spread)
    if ((ratios > 0) & (ratios < 0.02)).all() or (ratios > 50).all():
        warnings.warn(
            f"the {kind.item} spans {np.median(ratios):.2g} times the range that the model learnt "
            "from: give it in the same units",
            stacklevel=2,
        )


def _check_result_size(labels: list[np.ndarray], classes: np.ndarray, kind: Kind) -> None:
    sites = sum(grid.size for grid in labels)
    place = f"{sites:,} {kind.sites} of {len(classes)} classes"
    check_size(place, sites * len(classes), MAX_CELLS, "probabilities")
