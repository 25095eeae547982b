"""What verified labels teach q(y|x,s) about the noise, and which rows would teach it most.

Real noise depends on the label, the other tags and the features. A Bayesian logistic regression
on the verified cells corrects the posterior for that. Some weights are shared by all labels; each
label also has its own, in groups whose spread is chosen by the evidence (MacKay, 1992). A group
that the verdicts do not support shrinks away. The likelihood is conditional on the tags, so it does
not matter that people check the suspects first.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from pgvi.pard.noise import sigmoid

Mask = Bool[np.ndarray, "rows labels"]

# Prior variances: of the shared bias, slope and other weights; and of each group of own weights.
_SHARED_VARIANCES = (4.0, 0.25, 1.0)
_GROUP_VARIANCES = (2.0, 2.0, 6.0, 2.0)
_PRIOR_STRENGTH = 1.0
_ROUNDS = 12


class Design(NamedTuple):
    """The regression's inputs for some rows."""

    logits: Float[np.ndarray, "rows labels"]  # of the posterior to be corrected
    covariates: list[np.ndarray]  # (rows, labels) each, with weights shared by the labels
    groups: list[np.ndarray]  # (rows, any) each, with weights for each label


class Correction(NamedTuple):
    centres: np.ndarray
    shared: np.ndarray
    own: Float[np.ndarray, "labels inputs"]
    variances: Float[np.ndarray, " inputs"]

    def __call__(self, design: Design) -> Float[np.ndarray, "rows labels"]:
        cells = [design.logits, *design.covariates]
        terms = zip(self.shared[1:], cells, self.centres, strict=True)
        change = sum(weight * (values - centre) for weight, values, centre in terms)
        return design.logits + self.shared[0] + change + _row_inputs(design) @ self.own.T


def fit_correction(
    design: Design, verified: Mask, truth: np.ndarray, centres: np.ndarray
) -> Correction:
    """Newton's method on the `verified` cells. `centres` are the logits' and covariates' means."""
    labels, rows = np.nonzero(verified.T)
    inputs = _row_inputs(design).astype(np.float64)
    values = np.stack([part[rows, labels] for part in (design.logits, *design.covariates)], axis=1)
    common = np.column_stack([np.ones(len(rows)), values - centres])
    bias, slope, other = _SHARED_VARIANCES
    shared_precision = 1 / np.array([bias, slope, *[other] * len(design.covariates)])
    sizes = [1, *(group.shape[1] for group in design.groups)]
    group_of = np.repeat(np.arange(len(sizes)), sizes)
    variances = usual = np.array(_GROUP_VARIANCES[: len(sizes)])

    # Newton's method cannot overshoot from logits of 0, so it starts by cancelling them.
    shared = np.zeros(common.shape[1])
    shared[:2] = -centres[0], -1
    own = np.zeros((verified.shape[1], inputs.shape[1]))
    present, firsts = np.unique(labels, return_index=True)
    cells_of = np.split(np.arange(len(rows)), firsts[1:]) if len(rows) else []
    for round_ in range(_ROUNDS):
        precision = 1 / variances[group_of]
        curvature, gradient = np.diag(shared_precision), -shared_precision * shared
        solved, determined = [], np.zeros(len(precision))
        for label, cells in zip(present, cells_of, strict=True):
            x, z = inputs[rows[cells]], common[cells]
            belief = sigmoid(values[cells, 0] + z @ shared + x @ own[label])
            residual, weight = truth[rows[cells], label] - belief, (belief * (1 - belief))[:, None]
            covariance = np.linalg.inv(x.T @ (weight * x) + np.diag(precision))
            coupling = x.T @ (weight * z)
            step = covariance @ (x.T @ residual - precision * own[label])
            response = covariance @ coupling
            curvature += z.T @ (weight * z) - coupling.T @ response
            gradient += z.T @ residual - coupling.T @ step
            determined += 1 - np.diag(covariance) * precision
            solved.append((step, response))
        shared_step = np.linalg.solve(curvature, gradient)
        shared += shared_step
        for label, (step, response) in zip(present, solved, strict=True):
            own[label] += step - response @ shared_step
        if 1 <= round_ < _ROUNDS - 2:
            squares = np.bincount(group_of, np.square(own).sum(0))
            prior = _PRIOR_STRENGTH * usual
            variances = (squares + prior) / (np.bincount(group_of, determined) + _PRIOR_STRENGTH)
    return Correction(*(np.float32(part) for part in (centres, shared, own, variances[group_of])))  # type: ignore[arg-type]


def most_informative(
    design: Design,
    variances: np.ndarray,
    doubt: Float[np.ndarray, "rows labels"],
    verified: Mask,
    count: int,
) -> Int[np.ndarray, " chosen"]:
    """Rows in the order in which their verdicts would tell the regression most.

    `doubt` is the variance of each cell's label. Each choice allows for the verified cells and
    the choices before it, so that the rows differ from one another.
    """
    inputs = _row_inputs(design) * np.sqrt(variances)
    asked = (doubt > 0.01) & ~verified
    spread = np.tile(np.square(inputs).sum(1), (doubt.shape[1], 1))  # of each label's logit, by row
    covariances: dict[int, np.ndarray] = {}
    for label in np.flatnonzero(verified.any(0) & asked.any(0)):
        seen = inputs[verified[:, label]]
        curvature = seen.T @ (doubt[verified[:, label], label, None] * seen)
        covariances[label] = np.linalg.inv(np.eye(inputs.shape[1], dtype=np.float32) + curvature)
        spread[label] = np.sum(inputs @ covariances[label] * inputs, axis=1)
    weight = np.ascontiguousarray((doubt * asked).T)
    gains = np.log1p(weight * spread)
    total, chosen = gains.sum(0), []
    for _ in range(min(count, asked.any(1).sum())):
        row = int(total.argmax())
        chosen.append(row)
        for label in np.argsort(-gains[:, row])[: min(asked[row].sum(), 16)]:
            covariance = covariances.setdefault(label, np.eye(inputs.shape[1], dtype=np.float32))
            direction = covariance @ inputs[row]
            direction *= np.sqrt(weight[label, row] / (1 + weight[label, row] * spread[label, row]))
            covariance -= np.outer(direction, direction)
            spread[label] = np.maximum(spread[label] - np.square(inputs @ direction), 0)
            total -= gains[label]
            gains[label] = np.log1p(weight[label] * spread[label])
            total += gains[label]
        total[row] = -np.inf
    return np.array(chosen, int)


def _row_inputs(design: Design) -> np.ndarray:
    return np.column_stack([np.ones(len(design.logits), np.float32), *design.groups])
