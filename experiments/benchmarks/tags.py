"""`PartialMultiLabelClassifier.fit` beside cleanlab, and at growing sizes."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.metrics import roc_auc_score

import pgvi
from experiments.benchmarks.harness import Row, Side
from experiments.multilabel.protocol import keep_commonest_labels
from pgvi.data.label_noise import add_false_tags
from pgvi.data.named import load_multilabel

Work = Callable[[], dict[str, float]]

_FOLDS = 5
_CLUES, _STRAYS = 8, 12  # a generated row's non-zeros: for each of its true labels, and at random
_SCORED_ROWS = 5000


def _corel5k(all_labels: bool) -> tuple[Any, np.ndarray, np.ndarray]:
    features, labels, *_ = load_multilabel("corel5k")
    truth = labels > 0
    if not all_labels:
        features, truth = keep_commonest_labels(features, truth)
    return features, add_false_tags(truth, 1.0, np.random.default_rng(0)), truth


def _auroc(tags: Any, truth: Any, probabilities: Any) -> dict[str, float]:
    cells = tags[:_SCORED_ROWS].nonzero()
    return {"candidate AUROC": roc_auc_score(truth[cells], probabilities[cells])}


def _our_fit(make: Callable[[], tuple[Any, Any, Any]]) -> Work:
    features, tags, truth = make()
    model = pgvi.PartialMultiLabelClassifier(random_state=0)
    return lambda: _auroc(tags, truth, model.fit(features, tags).label_distributions_)


def _cleanlab(all_labels: bool) -> Work:
    from cleanlab.multilabel_classification.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.multiclass import OneVsRestClassifier

    features, tags, truth = _corel5k(all_labels)

    def work() -> dict[str, float]:
        model = OneVsRestClassifier(LogisticRegression())
        folds = KFold(_FOLDS, shuffle=True, random_state=0)
        chances = cross_val_predict(model, features, tags, cv=folds, method="predict_proba")
        find_label_issues([np.flatnonzero(row).tolist() for row in tags], chances, n_jobs=1)
        return _auroc(tags, truth, chances)

    return work


def _rows_of(columns: np.ndarray, width: int, dtype: type) -> scipy.sparse.csr_array:
    offsets = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    values: np.ndarray = np.ones(columns.size, dtype)
    matrix = scipy.sparse.csr_array((values, columns.ravel(), offsets), (len(columns), width))
    matrix.sum_duplicates()
    return matrix


def _documents(rows: int, features: int, labels: int) -> tuple[Any, Any, Any]:
    """Sparse rows with two true labels, each shown by some of its own words, and two false tags."""
    rng = np.random.default_rng(0)
    draw: Callable[..., Any] = partial(rng.integers, dtype=np.int32)
    true, words = draw(labels, size=(rows, 2)), draw(features, size=(labels, 40))
    clues = words[true.repeat(_CLUES, axis=1), draw(40, size=(rows, 2 * _CLUES))]
    columns = np.hstack([clues, draw(features, size=(rows, _STRAYS))])
    tags = _rows_of(np.hstack([true, draw(labels, size=(rows, 2))]), labels, bool)
    return _rows_of(columns, features, np.float32), tags, _rows_of(true, labels, bool)


def _mapped_table(rows: int, features: int = 256, labels: int = 10) -> tuple[Any, Any, Any]:
    """A dense table in a temporary file, and labels that are linear in it."""
    rng = np.random.default_rng(0)
    weights, parts = rng.standard_normal((features, labels), np.float32), []
    with tempfile.TemporaryFile() as file:
        for _ in range(rows // 10_000):
            block = rng.standard_normal((10_000, features), np.float32)
            file.write(block.data)
            parts.append(block @ weights > features**0.5)
        table = np.memmap(file, np.float32, "r", shape=(rows, features))
    truth = np.concatenate(parts)
    return table, add_false_tags(truth, 1.0, rng), truth


def _beside_cleanlab(name: str, all_labels: bool, repeats: int, description: str) -> Row:
    ours = Side("pgvi", partial(_our_fit, partial(_corel5k, all_labels)), repeats=repeats)
    peer = Side(f"cleanlab, {_FOLDS} folds", partial(_cleanlab, all_labels), repeats=repeats)
    return Row(name, description, ours, (peer,), unit="fit", target=2)


def _scale_row(name: str, description: str, make: Callable[[], Any]) -> Row:
    ours = Side("pgvi", partial(_our_fit, make), repeats=0)
    return Row(f"scale-tags-{name}", description, ours, unit="fit", large=True)


_SIZES = {
    "base": (10_000, 5_000, 100),
    "rows": (100_000, 5_000, 100),
    "features": (10_000, 50_000, 100),
    "labels": (10_000, 5_000, 1_000),
    "million": (1_000_000, 50_000, 1_000),
}

ROWS = (
    _beside_cleanlab("tags-corel5k", True, 0, "judging all of corel5k's tags, from a cold start"),
    _beside_cleanlab("tags-15-labels", False, 2, "the same on its 15 commonest labels, once warm"),
    *(
        _scale_row(
            name,
            "{:,} sparse rows, {:,} features and {:,} labels".format(*size),
            partial(_documents, *size),
        )
        for name, size in _SIZES.items()
    ),
    _scale_row(
        "mapped", "a memory map of a million rows and 256 features", partial(_mapped_table, 10**6)
    ),
)
