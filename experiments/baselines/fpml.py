"""FPML (Yu et al., 2018), reconstructed without its paper or code.

Candidates S and features X share a non-negative factor G for the rows, and a linear predictor W
is fitted to the low-rank confidences GAᵀ. It minimises

    ‖S − GAᵀ‖² + λ₁‖X − GFᵀ‖² + λ₂‖GAᵀ − XW‖² + λ₃ penalty(W).
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import relu
from jaxtyping import Array, Float
from sklearn.utils.extmath import row_norms

from experiments.baselines import proximal
from experiments.baselines.design import Design
from experiments.baselines.proximal import Matrix
from experiments.baselines.selection import SCALINGS, Trial, best_on_validation, scaler, with_ones
from experiments.multilabel.protocol import Features, Fitted, Labels, Scores, Task

FEATURE_WEIGHT, PREDICTOR_WEIGHT, PENALTY_WEIGHT = 0.1, 1.0, 10.0  # λ₁, λ₂, λ₃
LARGEST_RANK = 50
ROUNDS, PREDICTOR_STEPS = 60, 3
PENALTIES = {
    "l1": (lambda weights: jnp.abs(weights).sum(), proximal.shrink_entries),
    "trace": (proximal.trace_norm, proximal.shrink_singular_values),
}
# Which norm the paper has is uncertain. Each is tried with the scaling at which λ₃ suits it.
PENALTY_AT = {"range": "l1", "length": "trace"}


class Factors(NamedTuple):
    rows: Float[Array, "rows rank"]  # G
    labels: Float[Array, "labels rank"]  # A
    features: Float[Array, "features rank"]  # F
    weights: Float[Array, "features labels"]  # W


def fpml(task: Task) -> Fitted:
    return best_on_validation(task, (_trial(task, scaling) for scaling in SCALINGS[task.search]))


def _trial(task: Task, scaling: str) -> Trial:
    scaled, penalty = scaler(scaling, task.features), PENALTY_AT[scaling]
    # FPML has no bias. Non-negative features stand in for one, but centred ones cannot.
    centred = scaled(task.features).min() < 0

    def scale(rows: Features) -> Features:
        return with_ones(scaled(rows)) if centred else scaled(rows)

    features = scale(task.features)
    factors, objective = solve(Design.of(features), task.candidates, task.seed, penalty)
    weights = np.asarray(factors.weights)

    def predict(rows: Features) -> tuple[Scores, Labels]:
        scores = scale(rows) @ weights
        return scores, scores > 0.5

    curves = {"fpml objective": (np.asarray(objective) + _constant_term(features)).tolist()}
    return {"scaling": scaling, "penalty": penalty}, Fitted(predict, curves)


def _constant_term(features: Features) -> float:
    return FEATURE_WEIGHT * float(row_norms(features, squared=True).sum())


@partial(jax.jit, static_argnames=("penalty", "rounds"))
def solve(
    design: Design, candidates: Labels, seed: int, penalty: str, rounds: int = ROUNDS
) -> tuple[Factors, Float[Array, " rounds"]]:
    """The factors, and the objective after each round without its constant term λ₁‖X‖²."""
    tags = jnp.asarray(candidates, jnp.float32)
    (row_count, label_count), feature_count = tags.shape, design.rows.shape[1]
    norm, shrink = PENALTIES[penalty]
    step = 1 / (2 * PREDICTOR_WEIGHT * design.squared_norm())

    def one_round(carried: tuple[Factors, Matrix], _: None) -> tuple[tuple[Factors, Matrix], Array]:
        (rows, labels, features, weights), scores = carried
        above, below = tags + PREDICTOR_WEIGHT * relu(scores), PREDICTOR_WEIGHT * relu(-scores)
        gram = rows.T @ rows
        labels = _rescale(labels, (1 + PREDICTOR_WEIGHT) * gram, above.T @ rows, below.T @ rows)
        pull = design.columns @ rows
        features = _rescale(features, gram, relu(pull), relu(-pull))
        pull = FEATURE_WEIGHT * (design.rows @ features)
        feature_gram = FEATURE_WEIGHT * features.T @ features
        rows = _rescale(
            rows,
            (1 + PREDICTOR_WEIGHT) * labels.T @ labels + feature_gram,
            above @ labels + relu(pull),
            below @ labels + relu(-pull),
        )
        confidences = rows @ labels.T

        def descend(weights: Matrix) -> Matrix:
            slope = 2 * PREDICTOR_WEIGHT * (design.columns @ (design.rows @ weights - confidences))
            return shrink(weights - step * slope, step * PENALTY_WEIGHT)

        weights = proximal.accelerate(descend, weights, PREDICTOR_STEPS)
        scores = design.rows @ weights
        objective = (
            jnp.sum((tags - confidences) ** 2)
            + jnp.vdot(rows @ feature_gram - 2 * pull, rows)
            + PREDICTOR_WEIGHT * jnp.sum((confidences - scores) ** 2)
            + PENALTY_WEIGHT * norm(weights)
        )
        return (Factors(rows, labels, features, weights), scores), objective

    rank = min(label_count, LARGEST_RANK)
    sizes = (row_count, label_count, feature_count)
    drawn = jax.random.uniform(jax.random.key(seed), (sum(sizes), rank))
    first, second, third = jnp.split(drawn, np.cumsum(sizes[:2]))
    start = Factors(first, second, third, jnp.zeros((feature_count, label_count)))
    (factors, _), objective = jax.lax.scan(one_round, (start, jnp.zeros_like(tags)), length=rounds)
    return factors, objective


def _rescale(factor: Matrix, gram: Matrix, up: Matrix, down: Matrix) -> Matrix:
    """The multiplicative step for a gradient `factor @ gram − up + down`: it never goes uphill."""
    return factor * up / (factor @ gram + down + 1e-12)
