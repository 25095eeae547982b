"""`PartialMultiLabelClassifier`: learn from noisy tags, and say which of them are wrong."""

import math
from numbers import Integral, Real
from typing import Any

import flax.linen as nn
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from pgvi.data.reading import MAX_CELLS, check_size
from pgvi.errors import InputError
from pgvi.estimators.columns import Plan, encode_columns, plan_columns
from pgvi.estimators.saving import Saveable
from pgvi.estimators.seeds import as_seed
from pgvi.estimators.tags_input import as_features, as_known, as_tags, check_row_order
from pgvi.estimators.tags_scaling import ScaledRows, fit_scaling, scale
from pgvi.pard import crossfit
from pgvi.pard.cleaning import clean
from pgvi.pard.members import Members, Modules, Perceptrons
from pgvi.pard.noise import sigmoid
from pgvi.pard.rates import KINDS

MAX_WEIGHTS = 300_000_000
_HIDDEN = {"mlp": 64, "linear": 0}
# Rows with a smaller share of non-zeros are multiplied faster sparse than dense.
_SPARSE_BELOW = 0.05
_IN_MEMORY_VALUES = 1 << 26


class PartialMultiLabelClassifier(Saveable, ClassifierMixin, BaseEstimator):
    """A multi-label classifier for tags that may be false or missing. It needs no clean labels.

    Args:
        predictor: "mlp", "linear", or a Flax module from a batch of inputs to a logit per label.
        noise: "false" if some tags are wrong, "missing" if some true labels have no tag,
            "single" if each row shows just one of its true labels, "two-sided" for both errors.
        tags_per_row: The mean number of true labels in a row, if you know it.
        scale: Whether to scale the features. Turn it off for inputs such as token numbers.
        random_state: A seed, which fixes the result.
        verbose: Whether to show progress.

    Attributes:
        label_distributions_: (rows, labels), the probability that each training label is true.
            It is sparse if the candidates were, and leaves out untagged labels under 0.01.
        classes_: The labels' names, or their numbers.
        false_rates_: For each label, how often it is tagged where it is false.
        miss_rates_: For each label, how often it has no tag where it is true.
        threshold_: The probability above which `predict` gives a label.
        columns_: How each column of a data frame was used; None for other input.

    Example:
        >>> tags = PartialMultiLabelClassifier(random_state=0).fit(X, candidates)
        >>> suspects = candidates & (tags.label_distributions_ < 0.5)
    """

    def __init__(
        self,
        predictor: Any = "mlp",
        *,
        noise: Any = "false",
        tags_per_row: Any = None,
        scale: Any = True,
        random_state: Any = None,
        verbose: Any = False,
    ) -> None:
        self.predictor = predictor
        self.noise = noise
        self.tags_per_row = tags_per_row
        self.scale = scale
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, trusted: Any = None) -> "PartialMultiLabelClassifier":
        """Learn from the features `X` and the candidate tags `y`.

        Args:
            X: An array or memory map of any shape, a SciPy sparse matrix, or a data frame.
            y: A (rows, labels) matrix or data frame of 0/1, or each row's tags as names.
            trusted: (rows, labels): 1 or 0 where somebody verified the entry, -1 elsewhere.
        """
        self._check_parameters()
        check_row_order(X=X, y=y, trusted=trusted)
        rng = np.random.default_rng(as_seed(self.random_state))
        columns = plan_columns(X) if isinstance(X, pd.DataFrame) else None
        features = self._read(X, columns)
        tags, classes = as_tags(y, features.shape[0])
        known = as_known(trusted, tags.shape, classes)
        self._check_tags(tags, dense_result=not scipy.sparse.issparse(y))
        built_in = isinstance(self.predictor, str)
        scaling = fit_scaling(features, unit_rows=built_in) if self.scale else None
        inputs = _fastest_form(features, scaling, built_in)
        count = min(5 if math.prod(tags.shape) <= crossfit.SMALL_CELLS else 2, tags.shape[0])
        members = self._members(count, len(classes), inputs)
        if isinstance(members, Perceptrons):
            weights = count * inputs.shape[1] * (members.hidden or len(classes))
            check_size(f"the {self.predictor} predictor", weights, MAX_WEIGHTS, "weights")
        tags_per_row = None if self.tags_per_row is None else float(self.tags_per_row)
        options = {"tags_per_row": tags_per_row, "progress": bool(self.verbose)}
        fitted = clean(members, inputs, tags, known, rng, kind=KINDS[self.noise], **options)  # type: ignore[arg-type]

        # Nothing is stored until all has gone well, so a failed fit leaves the last one whole.
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if columns and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_: np.ndarray = np.asarray(X.columns, object)
        self.n_features_in_ = len(columns) if columns else math.prod(features.shape[1:])
        self.classes_, self.columns_, self.scaling_ = classes, columns, scaling
        self.input_shape_, self.params_ = features.shape[1:], fitted.params
        self.calibration_ = {"slope": fitted.slope, "bias": fitted.bias}
        self.threshold_, self.suggestions_ = fitted.threshold, fitted.suggestions
        self.false_rates_, self.miss_rates_ = fitted.noise.false_rate, fitted.noise.miss_rate
        self.history_ = fitted.history
        self.label_distributions_ = _like(y, fitted.posterior)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, labels): the probability that each label is true."""
        return np.concatenate(list(self._probabilities(X)))

    def predict(self, X: Any) -> np.ndarray:
        """(rows, labels) of 0/1, with about as many labels in all as are true."""
        parts = [part > self.threshold_ for part in self._probabilities(X)]
        return np.concatenate(parts).astype(int)

    def score(self, X: Any, y: Any) -> float:
        """The average precision of the ranking of each row's labels."""
        from pgvi.metrics import average_precision

        probabilities = self.predict_proba(X)
        labels, names = as_tags(y, len(probabilities))
        if names.dtype.kind in "OU" and self.classes_.dtype.kind in "OU":
            labels = labels @ scipy.sparse.csr_array(names[:, None] == self.classes_)
        if labels.shape != probabilities.shape:
            raise InputError(f"y has {labels.shape[1]} labels, but the model {len(self.classes_)}")
        return float(average_precision(labels.toarray(), probabilities))

    def suggest(self, n: Any = 10) -> np.ndarray:
        """Up to `n` training rows, those most worth verifying next first."""
        check_is_fitted(self)
        if not isinstance(n, Integral) or n < 0:
            raise InputError(f"the number of rows to suggest must be 0 or more, not {n!r}")
        return self.suggestions_[: int(n)].astype(int)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        tags.classifier_tags.multi_label, tags.classifier_tags.multi_class = True, False
        return tags

    def _probabilities(self, X: Any) -> Any:
        check_is_fitted(self)
        features = self._read(X, self.columns_)
        if features.shape[1:] != tuple(self.input_shape_):
            found, wanted = (
                " × ".join(map(str, shape)) for shape in (features.shape[1:], self.input_shape_)
            )
            raise InputError(
                f"X has {found} features, but {type(self).__name__} is expecting {wanted} "
                "features as input"
            )
        check_size("the result", features.shape[0] * len(self.classes_), MAX_CELLS, "cells")
        members = self._members(len(self.params_["bias"]), len(self.classes_), features)
        for block in crossfit.blocks(features.shape[0], members, features):
            inputs = scale(features[block], self.scaling_)
            logits = crossfit.member_logits(members, self.params_, inputs).mean(axis=0)
            yield sigmoid(self.calibration_["slope"] * logits + self.calibration_["bias"])

    def _read(self, X: Any, columns: Plan | None) -> Any:
        if columns is not None:
            if not isinstance(X, pd.DataFrame):
                X = _as_frame(X, [column["name"] for column in columns])
            X = encode_columns(X, columns)
        features = as_features(X)
        if isinstance(self.predictor, str) and features.ndim > 2:
            return features.reshape(len(features), -1)
        return features

    def _members(self, count: int, labels: int, features: Any) -> Members:
        if not isinstance(self.predictor, str):
            return Modules(count, labels, self.predictor)
        is_full = features.shape[0] * features.shape[1] * _SPARSE_BELOW < getattr(
            features, "nnz", 0
        )
        return Perceptrons(count, labels, _HIDDEN[self.predictor], densify=bool(is_full))

    def _check_parameters(self) -> None:
        if not isinstance(self.predictor, nn.Module) and self.predictor not in list(_HIDDEN):
            raise InputError(
                f'predictor must be "mlp", "linear" or a flax.linen module, not {self.predictor!r}'
            )
        if self.noise not in list(KINDS):
            raise InputError(f"unknown noise {self.noise!r}: choose from {', '.join(KINDS)}")
        count = self.tags_per_row
        if count is not None and not (isinstance(count, Real) and 0 < float(count) < math.inf):
            raise InputError(f"tags_per_row must be a number above 0, not {count!r}")

    def _check_tags(self, tags: scipy.sparse.csr_array, dense_result: bool) -> None:
        rows, labels = tags.shape
        if rows < 2:
            raise InputError("1 sample is too few: each row is judged by what the others teach")
        if dense_result:
            check_size("candidates, unless sparse", rows * labels, MAX_CELLS, "cells")
        counts = np.diff(tags.indptr)
        if self.noise == "single" and counts.max() > 1:
            raise InputError(
                f'noise="single" means one tag a row, but row {counts.argmax()} has '
                f'{counts.max()}: use "missing"'
            )
        kind, mean = KINDS[self.noise], counts.mean()
        # A usual count is a rough one, so only a plain contradiction is refused.
        least = 0 if kind.false_tags else mean / 1.25
        most = labels if kind.missing_tags else min(labels, mean * 1.25)
        if self.tags_per_row is not None and not least <= self.tags_per_row <= most:
            raise InputError(
                f"tags_per_row={self.tags_per_row:g} cannot be right with noise={self.noise!r}: "
                f"a row has {mean:.3g} tags on average, of {labels} labels"
            )


def _fastest_form(features: Any, scaling: Any, built_in: bool) -> Any:
    """The scaled features: sparse if they came so or are mostly zero, and lazy if large."""
    if scipy.sparse.issparse(features):
        return scale(features, scaling)
    lazy = ScaledRows(features, scaling)
    if features.size > _IN_MEMORY_VALUES:
        return lazy
    scaled = lazy[:]
    is_sparse = built_in and np.count_nonzero(scaled) < 0.25 * scaled.size
    return scipy.sparse.csr_array(scaled) if is_sparse else scaled


def _as_frame(X: Any, names: list[str]) -> pd.DataFrame:
    values = X.toarray() if scipy.sparse.issparse(X) else np.asarray(X)
    if values.ndim != 2 or values.shape[1] != len(names):
        raise InputError(
            f"the model learnt from a data frame of {len(names)} columns, but X has the shape "
            f"{values.shape}"
        )
    return pd.DataFrame(values, columns=names)


def _like(candidates: Any, posterior: scipy.sparse.csr_array) -> Any:
    if scipy.sparse.isspmatrix(candidates):
        return scipy.sparse.csr_matrix(posterior)
    return posterior if scipy.sparse.issparse(candidates) else posterior.toarray()
