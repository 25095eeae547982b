"""What verified labels teach q(y|x,s) about the noise, and which rows would teach it most.

Real noise depends on the label, the other tags and the features. A Bayesian logistic regression
on the verified cells corrects the posterior for that. Some weights are shared by all labels; each
label also has its own, in groups whose spread is chosen by the evidence (MacKay, 1992). A group
that the verdicts do not support shrinks away.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from pgvi.pard.noise import sigmoid

Mask = Bool[np.ndarray, "rows labels"]

# Prior variances: of the shared bias, slope and other weights; and of each group of own weights.
_SHARED_VARIANCES = (4.0, 0.25, 1.0)
_GROUP_VARIANCES = (2.0, 2.0, 6.0, 2.0)
_PRIOR_STRENGTH = 1.0
_ROUNDS = 12
_ENOUGH_VERDICTS = 10
_GOLDEN_RATIO = 0.618034  # its multiples spread evenly, wherever they stop
_PLANNED_LABELS = 50  # suggestions are planned for the labels with the most doubt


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
    # At some logits, the share of the change that the verdicts justify.
    justified: tuple[np.ndarray, np.ndarray] = (np.zeros(1), np.ones(1))

    def __call__(self, design: Design) -> Float[np.ndarray, "rows labels"]:
        cells = [design.logits, *design.covariates]
        terms = zip(self.shared[1:], cells, self.centres, strict=True)
        change = sum(weight * (values - centre) for weight, values, centre in terms)
        change = self.shared[0] + change + _row_inputs(design) @ self.own.T
        return design.logits + change * np.interp(design.logits, *self.justified).astype(np.float32)


def justified(
    everywhere: np.ndarray, verified: np.ndarray, truth: np.ndarray, in_whole_rows: bool
) -> tuple[np.ndarray, np.ndarray]:
    """How far to follow the verdicts in each quarter of the logits `everywhere`.

    People check the suspects first, which says little of the other cells. Or they mark only the
    wrong tags, or only the right ones, which says nothing of how many there are.
    """
    middles = np.quantile(everywhere, np.arange(1, 8, 2) / 8)
    edges = np.concatenate([[-np.inf], np.quantile(everywhere, [0.25, 0.5, 0.75]), [np.inf]])
    counts = np.sum((verified >= edges[:-1, None]) & (verified <= edges[1:, None]), axis=1)
    balance = 1 if in_whole_rows else min(truth.sum(), np.sum(1 - truth)) / _ENOUGH_VERDICTS
    return middles, np.minimum(counts / _ENOUGH_VERDICTS, 1) * min(balance, 1)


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
    group_of = _group_of_inputs(design)
    variances = usual = np.array(_GROUP_VARIANCES[: len(design.groups) + 1])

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
    variances: np.ndarray | None,
    doubt: Float[np.ndarray, "rows labels"],
    verified: Mask,
    count: int,
) -> Int[np.ndarray, " chosen"]:
    """Rows in the order in which their verdicts would most lower the variance of all the logits.

    `doubt` is the variance of each cell's label. Each choice allows for the verified cells and
    the choices before it, so that the rows differ from one another.
    """
    # An outlying row has leverage, but its label is seldom in doubt.
    design = design._replace(groups=[_no_longer_than_usual(group) for group in design.groups])
    if variances is None:
        variances = np.array(_GROUP_VARIANCES)[_group_of_inputs(design)]
    inputs = _row_inputs(design) * np.sqrt(variances, dtype=np.float32)
    asked = (doubt > 0.01) & ~verified
    labels = np.argsort(-np.sum(doubt * asked, axis=0))[:_PLANNED_LABELS]
    plans = [_Plan(inputs, doubt[:, j], asked[:, j], verified[:, j]) for j in labels]
    total, chosen = np.where(asked[:, labels].any(1), 0, -np.inf), []
    for plan in plans:
        total[plan.rows] += plan.gains()
    # Noise differs with a row's count of doubtful cells, so the counts are a fair sample of cells'.
    sizes = asked[:, labels].sum(1)
    by_cell = np.sort(np.repeat(sizes, sizes))
    for turn in range(min(count, int(np.count_nonzero(sizes)))):
        size = by_cell[int((0.5 + turn * _GOLDEN_RATIO) % 1 * len(by_cell))]
        row = int(np.argmax(total * np.where(sizes == size, 1, 1e-6)))
        chosen.append(row)
        for plan in itertools.compress(plans, asked[row, labels]):
            total[plan.rows] -= plan.gains()
            plan.verify(np.searchsorted(plan.rows, row))
            total[plan.rows] += plan.gains()
        total[row] = -np.inf
    return np.array(chosen, int)


class _Plan:
    """The covariance of one label's weights, as verdicts on the `asked` rows are imagined."""

    def __init__(self, inputs: np.ndarray, doubt: np.ndarray, asked: Any, verified: Any) -> None:
        self.rows = np.flatnonzero(asked)
        self.inputs, self.doubt = inputs[asked], doubt[asked]
        seen = inputs[verified].T * doubt[verified] @ inputs[verified]
        self.covariance = np.linalg.inv(np.eye(len(seen), dtype=seen.dtype) + seen)
        self.usage = self.inputs.T * self.doubt @ self.inputs
        moves = self.inputs @ self.covariance
        # For each row: the variance of its logit, and its squared covariances with all the rows'.
        self.spread = np.sum(moves * self.inputs, axis=1)
        self.reach = np.sum(moves @ self.usage * moves, axis=1)

    def gains(self) -> np.ndarray:
        return self.doubt * self.reach / (1 + self.doubt * self.spread)

    def verify(self, place: Any) -> None:
        """A rank-one update, by Sherman and Morrison's formula."""
        move = self.covariance @ self.inputs[place]
        move *= np.sqrt(self.doubt[place] / (1 + self.doubt[place] * self.spread[place]))
        along, used = self.inputs @ move, self.usage @ move
        self.reach += along * (along * (move @ used) - 2 * (self.inputs @ (self.covariance @ used)))
        self.spread -= along**2
        self.covariance -= np.outer(move, move)


def _no_longer_than_usual(group: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(group, axis=1, keepdims=True) + 1e-9
    return group * np.minimum(np.median(lengths) / lengths, 1)


def _group_of_inputs(design: Design) -> np.ndarray:
    sizes = [1, *(group.shape[1] for group in design.groups)]
    return np.repeat(np.arange(len(sizes)), sizes)


def _row_inputs(design: Design) -> np.ndarray:
    return np.column_stack([np.ones(len(design.logits), np.float32), *design.groups])
