"""The chains' few weights and their calibration, chosen by predicting hidden labels."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Float32
from scipy.special import softmax

from pgvi.tmc.labeler.folds import FEWEST_TO_JUDGE
from pgvi.tmc.labeler.quizzes import Quiz
from pgvi.tmc.labeler.smoother import log_posterior


class Prior(NamedTuple):
    """Independent normals over the weights. They decide where labels never show a boundary."""

    mean: np.ndarray
    deviation: np.ndarray


# By the number of grid axes. The weights are: log-weights of context, histogram, autoregression
# and nearness; stickiness; gains of a jump and of a change in texture.
PRIORS = {
    1: Prior(np.float32([-3.5, -4, -4, -6, 9, 0.5, 1.5]), np.float32([1.5, 2, 2, 2, 3, 1, 1])),
    2: Prior(
        np.float32([-3, -1.5, -1.2, -3.5, 0.9, 0.5, 0]), np.float32([0.8, 1, 0.8, 1, 0.5, 0.7, 0.4])
    ),
}
# Slower labels need both weaker evidence per site and stickier links, so these also move together.
_SLOWER = np.float32([-1, -1, -1, 0, 1, 0, 0])
_MOST_MOVES = 4
# A hidden label costs at most -log of this, so that one slip of the user's cannot decide much.
_SLIP = 0.05
_SHARPNESSES = np.geomspace(0.125, 4, 11)
_HEDGES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
_MOST_CALIBRATION_SITES = 20_000


def _score(quizzes: Sequence[Quiz], weights: np.ndarray) -> float:
    posteriors = [log_posterior(weights, quiz.field) for quiz in quizzes]
    return sum(
        float(quiz.worth @ np.log(_SLIP + np.exp(np.asarray(log_q)[quiz.answers, quiz.sites])))
        for quiz, log_q in zip(quizzes, posteriors, strict=True)
    )


def search(
    quizzes: Sequence[Quiz], prior: Prior, start: Float32[np.ndarray, " weights"], step: float
) -> Float32[np.ndarray, " weights"]:
    """Raise log q(hidden labels) + log prior, moving `step` deviations along one line at a time.

    Seven weights need few trials, and these run the one compiled smoother; a gradient would cost
    more to compile than the whole search takes.
    """

    @functools.cache
    def merit(*position: np.floating) -> float:
        weights = prior.mean + prior.deviation * np.float32(position)
        return _score(quizzes, weights) - float(np.square(position).sum()) / 2

    position = (start - prior.mean) / prior.deviation
    for line in step * np.vstack([_SLOWER, np.eye(len(start), dtype=np.float32)]):
        position = _climb(merit, position, line)
    return prior.mean + prior.deviation * position


def _climb(merit: Callable[..., float], start: np.ndarray, line: np.ndarray) -> np.ndarray:
    for move in (line, -line):
        position = start
        for _ in range(_MOST_MOVES):
            if merit(*(position + move)) <= merit(*position):
                break
            position = position + move
        if position is not start:
            return position
    return start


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


def calibrate(
    quizzes: Sequence[Quiz], weights: Float32[np.ndarray, " weights"]
) -> tuple[dict[str, Any], float | None]:
    """The setting (weights, sharpness and hedge), and its error on the hidden labels."""
    parts = zip(*(quiz[2:] for quiz in quizzes), strict=True)
    answers, worth, context, log_q = (np.concatenate(part, -1) for part in parts)
    some = np.arange(0, len(answers), len(answers) // _MOST_CALIBRATION_SITES + 1)
    truth = answers[some], np.arange(len(some))
    right = {value: softmax(log_q[:, some] * value, axis=0)[truth] for value in _SHARPNESSES}
    right_alone = context[:, some][truth]

    def merit(choice: tuple[float, float]) -> float:
        sharpness, hedge = choice
        likelihood = np.log(_hedged(right[sharpness], right_alone, len(log_q), hedge))
        log_prior = -((np.log(sharpness) / 0.5) ** 2 + (np.log(hedge / 0.05) / 1.5) ** 2) / 2
        return worth[some] @ likelihood + log_prior

    sharpness, hedge = max(itertools.product(_SHARPNESSES, _HEDGES), key=merit)
    setting = {"weights": weights, "sharpness": float(sharpness), "hedge": hedge}
    is_wrong = calibrated(log_q, context, setting).argmax(axis=0) != answers
    return setting, float((worth @ is_wrong + 0.5) / (worth.sum() + 1)) if len(
        answers
    ) >= FEWEST_TO_JUDGE else None
