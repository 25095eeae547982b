import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics as reference

from pgvi import metrics


def by_definition(labels, scores):
    """Row by row and pair by pair; among equal scores the higher index ranks first."""
    precision, ranking, one_error, coverage = [], [], [], []
    for truth, score in zip(labels, scores, strict=True):
        order = sorted(range(len(score)), key=lambda label: (-score[label], -label))
        ranks = [rank for rank, label in enumerate(order, 1) if truth[label]]
        coverage.append((max(ranks, default=0) - 1) / len(score))
        if truth.any() and not truth.all():
            precision.append(np.mean([found / rank for found, rank in enumerate(ranks, 1)]))
            ranking.append(np.mean(score[truth][:, None] <= score[~truth]))
            one_error.append(not truth[score == score.max()].any())
    rows = {"average_precision": precision, "ranking_loss": ranking, "one_error": one_error}
    means = {name: np.mean(values) if values else np.nan for name, values in rows.items()}
    return means | {"coverage": np.mean(coverage), "hamming_loss": np.mean(labels != (scores > 0))}


def test_a_worked_case_with_ties():
    labels, scores = np.array([[1, 0, 1, 0]]), np.array([[0.5, 0.5, 0.5, 0.1]])
    found = metrics.multilabel_metrics(labels, scores, scores > 0.3)
    expected = {"average_precision": 5 / 6, "ranking_loss": 0.5, "one_error": 0, "coverage": 0.5}
    assert jax.tree.map(float, found) == pytest.approx(expected | {"hamming_loss": 0.25})


@given(
    arrays(bool, (6, 4)),
    arrays(np.float32, (6, 4), elements=st.sampled_from([-np.inf, -1, -0.0, 0, 0.5, 2])),
)
def test_ties_and_empty_or_full_rows_follow_the_definitions(labels, scores):
    found = jax.tree.map(float, metrics.multilabel_metrics(labels, scores, scores > 0))
    assert found == pytest.approx(by_definition(labels, scores), abs=1e-6, nan_ok=True)


def test_without_ties_scikit_learn_agrees():
    rng = np.random.default_rng(0)
    labels, scores = rng.random((50, 9)) < 0.3, rng.normal(size=(50, 9)).astype(np.float32)
    labels[:, 0], labels[:, 1] = True, False
    found = metrics.multilabel_metrics(labels, scores, scores > 0)
    expected = {
        "average_precision": reference.label_ranking_average_precision_score(labels, scores),
        "ranking_loss": reference.label_ranking_loss(labels, scores),
        "coverage": (reference.coverage_error(labels, scores) - 1) / 9,
        "hamming_loss": reference.hamming_loss(labels, scores > 0),
    }
    assert {name: float(found[name]) for name in expected} == pytest.approx(expected, abs=1e-6)


def test_no_array_has_an_entry_for_each_pair_of_labels():
    table = np.zeros((8, 2000), np.float32)
    compiled = metrics.multilabel_metrics.lower(table, table, table).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 40 * table.nbytes
