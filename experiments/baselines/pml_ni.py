"""PML-NI (Xie and Huang, 2022): a low-rank predictor W beside a sparse model of the noise V.

With X̃ the features and a column of ones, it minimises the convex function

    ½‖S − X̃(W + V)‖² + (λ/2)‖W + V‖² + β‖W‖_trace + γ‖V‖₁.

The authors use ADMM, which needs a features × features factorisation. Proximal gradient descent
reaches the same minimum with sparse products alone.
"""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from experiments.baselines import proximal
from experiments.baselines.design import Design
from experiments.baselines.selection import SCALINGS, Trial, best_on_validation, scaler, with_ones
from experiments.multilabel.protocol import Features, Fitted, Labels, Scores, Task

RIDGE_WEIGHTS = (100.0, 10.0, 1.0)  # λ, the easiest first: each solution starts the next search
TRACE_WEIGHT = NOISE_WEIGHT = 0.5  # β, γ
STEPS, TOLERANCE = 500, 1e-3

Pair = Float[Array, "2 features labels"]  # W and V


def pml_ni(task: Task) -> Fitted:
    return best_on_validation(task, _trials(task))


def _trials(task: Task) -> Iterator[Trial]:
    for scaling in SCALINGS[task.search]:
        scale = scaler(scaling, task.features)
        features = with_ones(scale(task.features))
        design = Design.of(features)
        pair = np.zeros((2, features.shape[1], task.candidates.shape[1]), np.float32)
        for ridge in RIDGE_WEIGHTS:
            pair = np.asarray(solve(design, task.candidates, pair, ridge))
            yield {"scaling": scaling, "lambda": ridge}, _predictor(task, scale, pair[0])


@jax.jit
def solve(
    design: Design,
    candidates: Labels,
    start: Pair,
    ridge: float,
    trace_weight: float = TRACE_WEIGHT,
    noise_weight: float = NOISE_WEIGHT,
    steps: int = STEPS,
    tolerance: float = TOLERANCE,
) -> Pair:
    """W and V, stacked."""
    # The trace norm never exceeds the ℓ₁ norm, so with γ ≥ β, as in the paper, V = 0 is optimal
    # and W can take the whole step.
    noise_share = jnp.where(noise_weight < trace_weight, 0.5, 0.0)
    step = 1 / (design.squared_norm() + ridge)
    predictor_step, noise_step = (1 - noise_share) * step, noise_share * step

    def descend(pair: Pair) -> Pair:
        predictor, noise = pair
        total = predictor + noise
        slope = design.columns @ (design.rows @ total - candidates) + ridge * total
        predictor = proximal.shrink_singular_values(
            predictor - predictor_step * slope, predictor_step * trace_weight
        )
        noise = proximal.shrink_entries(noise - noise_step * slope, noise_step * noise_weight)
        return jnp.stack([predictor, noise])

    return proximal.accelerate(descend, start, steps, tolerance)


def _predictor(
    task: Task, scale: Callable[[Features], Features], weights: Float[np.ndarray, "features labels"]
) -> Fitted:
    """Scores by W, cut where an affine map of the scores says.

    The authors fit that map on the true training labels; here it is fitted on validation data.
    """
    scores = with_ones(scale(task.validation_features)) @ weights
    cut_map, *_ = np.linalg.lstsq(with_ones(scores), best_cuts(scores, task.validation_labels))

    def predict(rows: Features) -> tuple[Scores, Labels]:
        scores = with_ones(scale(rows)) @ weights
        return scores, scores >= (with_ones(scores) @ cut_map)[:, None]

    return Fitted(predict)


def best_cuts(scores: Scores, labels: Labels) -> Float[np.ndarray, " rows"]:
    """For each row, the lowest of the cuts between its scores that gets the fewest labels wrong."""
    order = np.argsort(scores, axis=1)
    ranked, truth = np.take_along_axis(scores, order, 1), np.take_along_axis(labels, order, 1)
    middles = (ranked[:, :-1] + ranked[:, 1:]) / 2
    cuts = np.hstack([ranked[:, :1] - 0.1, middles, ranked[:, -1:] + 0.1])
    # Raising the cut past a true label adds an error, and past a false one removes an error.
    errors = np.pad(np.cumsum(np.where(truth, 1, -1), axis=1), ((0, 0), (1, 0)))
    return cuts[np.arange(len(cuts)), errors.argmin(axis=1)]
