"""From the answers to hidden labels: probabilities that mean what they say, and the error."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Float32, Int
from scipy.special import softmax

from pgvi.tmc.labeler.folds import FEWEST_TO_JUDGE
from pgvi.tmc.labeler.quizzes import Quiz

_SHARPNESSES = np.geomspace(0.125, 4, 11)
_HEDGES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
_USUAL_HEDGE = 0.05
_MOST_SITES = 20_000
# Sites are grouped by their doubt at these edges. In a group, its doubt counts as _PRIOR labels.
_DOUBTS, _PRIOR = (0.03, 0.1, 0.25), 3


class Answers(NamedTuple):
    """Hidden labels, what each is worth, and what the trees and q said of them."""

    truth: Int[np.ndarray, " hidden"]
    worth: Float[np.ndarray, " hidden"]
    context: Float32[np.ndarray, "classes hidden"]
    log_q: Float32[np.ndarray, "classes hidden"]


def collect(quizzes: Sequence[Quiz]) -> Answers:
    parts = ((quiz.answers, quiz.worth, quiz.context, quiz.log_q) for quiz in quizzes)
    joined = [np.concatenate(part, -1) for part in zip(*parts, strict=True)]
    return Answers(*(part[..., :: len(joined[0]) // _MOST_SITES + 1] for part in joined))


def calibrated(
    log_q: Float[np.ndarray, "classes sites"],
    context: Float32[np.ndarray, "classes sites"],
    setting: dict[str, Any],
) -> Float32[np.ndarray, "classes sites"]:
    """q sharpened or softened, and hedged with the trees' own answer.

    A chain that is wrong is wrong for a whole stretch and sure of it; the trees often are not.
    """
    tempered = softmax(log_q * np.float32(setting["sharpness"]), axis=0)
    return _hedged(tempered, context, len(context), np.float32(setting["hedge"]))


def _hedged(tempered: np.ndarray, context: np.ndarray, classes: int, hedge: Any) -> np.ndarray:
    return (1 - hedge) * tempered + hedge * (0.9 * context + 0.1 / classes)


def calibrate(answers: Answers) -> dict[str, Any]:
    """The sharpness and hedge under which the hidden labels are likeliest."""
    truth = answers.truth, np.arange(len(answers.truth))
    right = {value: softmax(answers.log_q * value, axis=0)[truth] for value in _SHARPNESSES}
    right_alone = answers.context[truth]
    # Spans and strokes, whose labels are worth little each, leave more of the input untried.
    usual = _USUAL_HEDGE * max(answers.worth.sum() / max(len(answers.worth), 1), 0.02) ** -0.3

    def merit(choice: tuple[float, float]) -> float:
        sharpness, hedge = choice
        likelihood = np.log(_hedged(right[sharpness], right_alone, len(answers.log_q), hedge))
        log_prior = -((np.log(sharpness) / 0.5) ** 2 + (np.log(hedge / usual) / 1.5) ** 2) / 2
        return answers.worth @ likelihood + log_prior

    sharpness, hedge = max(itertools.product(_SHARPNESSES, _HEDGES), key=merit)
    return {"sharpness": float(sharpness), "hedge": hedge}


def estimate_error(
    answers: Answers,
    setting: dict[str, Any],
    probabilities: Sequence[np.ndarray],
    labels: Sequence[np.ndarray],
) -> float | None:
    """The share of unknown sites that `probabilities` gets wrong; None with too few answers.

    Labels may lie in harder places than the rest, as suggested ones do. So an unknown site is
    judged by the hidden labels that were predicted with about its doubt.
    """
    if len(answers.truth) < FEWEST_TO_JUDGE:
        return None
    skip = sum(grid.size for grid in labels) // (8 * _MOST_SITES) + 1
    doubts = np.concatenate(
        [
            1 - found.reshape(grid.size, -1)[::skip][grid.ravel()[::skip] < 0].max(axis=1)
            for found, grid in zip(probabilities, labels, strict=True)
        ]
    )
    said = calibrated(answers.log_q, answers.context, setting)
    is_wrong = said.argmax(axis=0) != answers.truth
    wrong, tried = (
        np.bincount(np.digitize(1 - said.max(axis=0), _DOUBTS), weights, len(_DOUBTS) + 1)
        for weights in (answers.worth * is_wrong, answers.worth)
    )
    group = np.digitize(doubts, _DOUBTS)
    chances = (wrong[group] + _PRIOR * doubts) / (tried[group] + _PRIOR)
    # Half a mistake more, since a few labels that are all right do not show that all else is.
    error = chances.sum() / max(len(chances), 1)
    return float(error + (1 - error) * 0.5 / (tried.sum() + 1)) if len(chances) else 0.0
