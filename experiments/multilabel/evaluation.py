"""Fits one method on one split, and scores it on the rows that it never saw."""

import copy
import csv
import math
import time
from collections import defaultdict
from dataclasses import replace
from importlib import resources
from typing import Any

import jax
import numpy as np
from scipy import stats
from sklearn.metrics import roc_auc_score

from experiments.comparison.report import Metric
from experiments.comparison.runner import Record
from experiments.multilabel.protocol import Fitted, Method, Scores, Split
from experiments.multilabel.settings import PAPER_KIND, REAL, Setting
from pgvi.errors import DivergenceError, InputError
from pgvi.metrics import multilabel_metrics

PAPER_METRICS = (
    Metric("average_precision", "Average precision", 1),
    Metric("hamming_loss", "Hamming loss", -1),
    Metric("one_error", "One-error", -1),
    Metric("coverage", "Coverage", -1),
    Metric("ranking_loss", "Ranking loss", -1),
)
METRICS = (
    *PAPER_METRICS,
    Metric("tag_count_ratio", "Predicted / true tags", 0, digits=2),
    Metric("candidate_auroc", "Candidate AUROC", 1),
    Metric("believed", "Candidates believed", 0),
)


def published_values() -> dict[tuple[str, str, str], dict[str, float]]:
    """The means in Tables 2 and 3 of Hang and Zhang (2023), by data set, setting and method."""
    table = resources.files("experiments.multilabel") / "published.csv"
    values: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
    for row in csv.DictReader(table.read_text(encoding="utf-8").splitlines()):
        metric, dataset, noise = row.pop("metric"), row.pop("dataset"), row.pop("noise")
        setting = Setting(PAPER_KIND, float(noise)) if noise else Setting(REAL)
        for method, value in row.items():
            values[dataset, str(setting), method][metric] = float(value)
    return dict(values)


def without_noise(split: Split) -> Split:
    """The split that a ceiling trains on: its candidates are the true labels."""
    task = replace(
        split.task,
        candidates=split.training_labels,
        validation_candidates=split.task.validation_labels,
    )
    return split._replace(task=task)


def evaluate(method: Method, split: Split) -> Record:
    """The times, metrics, curves and search table of one run."""
    start = time.perf_counter()
    # A copy, so that a method which changes its task in place cannot change its own marks.
    fitted = method(copy.deepcopy(split.task))
    if not isinstance(fitted, Fitted):
        raise InputError(f"a method must return a Fitted, not {type(fitted).__name__}")
    trained = time.perf_counter()
    answer = fitted.predict(split.test_features)
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise InputError("predict must return two arrays: the scores and the predicted labels")
    scores, predictions = map(np.asarray, answer)
    end = time.perf_counter()
    # Timed again, since a first call spends far longer compiling than predicting.
    jax.block_until_ready(fitted.predict(split.test_features))
    test_seconds = time.perf_counter() - end

    _check("the test scores", scores, split.test_labels.shape)
    _check("the predicted labels", predictions, split.test_labels.shape)
    # Ranks keep the order of scores that single precision could not tell apart.
    ranks = stats.rankdata(scores, axis=1).astype(np.float32)
    five = multilabel_metrics(split.test_labels, ranks, predictions > 0)
    metrics = {metric.name: float(five[metric.name]) for metric in PAPER_METRICS}
    metrics["tag_count_ratio"] = np.sum(predictions > 0) / max(split.test_labels.sum(), 1)
    if fitted.label_probabilities is not None:
        metrics |= _candidate_metrics(np.asarray(fitted.label_probabilities), split)
    return {
        "seconds": end - start,
        "training_seconds": trained - start,
        "test_seconds": test_seconds,
        "metrics": {name: float(value) for name, value in metrics.items() if math.isfinite(value)},
        "curves": {name: list(map(_plain, values)) for name, values in fitted.curves.items()},
        "search": [{name: _plain(point[name]) for name in point} for point in fitted.search],
    }


def _candidate_metrics(probabilities: Scores, split: Split) -> dict[str, float]:
    """How well true candidates are told from false ones, among those that nobody verified."""
    _check("label_probabilities", probabilities, split.training_labels.shape)
    unverified = split.task.candidates & (split.task.trusted < 0)
    truth, probabilities = split.training_labels[unverified], probabilities[unverified]
    metrics = {"believed": float(np.mean(probabilities >= 0.5))} if len(truth) else {}
    if truth.any() and not truth.all():
        metrics["candidate_auroc"] = roc_auc_score(truth, probabilities)
    return metrics


def _check(name: str, values: np.ndarray, shape: tuple[int, ...]) -> None:
    if values.shape != shape:
        raise InputError(f"{name} have the shape {values.shape}, not rows × labels, {shape}")
    if not np.isfinite(values).all():
        raise DivergenceError(f"training diverged: {name} are not all finite")


def _plain(value: Any) -> float | str | None:
    """A value as strict JSON holds it, which has no NaN."""
    if isinstance(value, str):
        return value
    return float(value) if math.isfinite(value) else None
