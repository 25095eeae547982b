"""The chains' few weights, chosen by predicting hidden labels."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float32

from pgvi.tmc.labeler.folds import FEWEST_TO_JUDGE
from pgvi.tmc.labeler.quizzes import Quiz
from pgvi.tmc.labeler.smoother import log_posterior


class Prior(NamedTuple):
    """Independent normals over the weights. They decide where labels never show a boundary."""

    mean: np.ndarray
    deviation: np.ndarray
    handicap: float = 0.0  # nats by which it must beat the others, since it may do so by luck


def _vector(*values: Any) -> Float32[np.ndarray, " weights"]:
    return np.array(values, np.float32)


# The weights are: log-weights of context, histogram, autoregression and nearness; stickiness; gains
# of a jump and of a change in texture. Most sensors repeat themselves from step to step, but some
# signals are nearly a hidden Markov chain, and some labels change at almost every site.
_SENSOR = Prior(_vector(-3.5, -4, -4, -6, 9, 0.5, 1.5), _vector(1.5, 2, 2, 2, 3, 1, 1))
_MARKOV = Prior(_vector(-4.5, -1.5, -0.5, -7, 5.5, 0, 0.3), _vector(1, 1.5, 1, 2, 2, 0.5, 0.5), 1.5)
_REGIONS = Prior(_vector(-3, -1.5, -1.2, -3.5, 0.9, 0.5, 0), _vector(0.8, 1, 0.8, 1, 0.5, 0.7, 0.4))
FINE = Prior(_vector(0, -2, -3, -5, -2, 0.5, 0), _vector(0.5, 1, 1, 1, 1, 0.5, 0.5), 4)
# By the number of grid axes.
PRIORS = {1: (_SENSOR, _MARKOV, FINE), 2: (_REGIONS, FINE)}
# A prior whose mean scores this many nats under the best so far is not searched.
_HOPELESS = 25
# Fewer labels could never overcome a whole handicap.
_FULL_HANDICAP_WORTH = 30
# Slower labels need both weaker evidence per site and stickier links, so these also move together.
_SLOWER = _vector(-1, -1, -1, 0, 1, 0, 0)
_MOST_MOVES = 4
# A hidden label costs at most -log of this, so that one slip of the user's cannot decide much.
_SLIP = 0.05


def _score(quizzes: Sequence[Quiz], weights: np.ndarray) -> float:
    posteriors = [log_posterior(weights, quiz.field) for quiz in quizzes]
    return sum(
        float(quiz.worth @ np.log(_SLIP + np.exp(np.asarray(log_q)[quiz.answers, quiz.sites])))
        for quiz, log_q in zip(quizzes, posteriors, strict=True)
    )


class Choice(NamedTuple):
    """Some weights, their prior, and log q(hidden labels) + log prior."""

    weights: np.ndarray
    prior: Prior
    merit: float


def choose(quizzes: Sequence[Quiz], priors: Sequence[Prior]) -> Choice:
    """The best that a coarse search finds from the mean of each prior."""
    if sum(len(quiz.sites) for quiz in quizzes) < FEWEST_TO_JUDGE:
        # With so few labels the trees know less than the emissions.
        priors = [prior for prior in priors if prior is not _SENSOR]
    if not _do_trees_help(quizzes):
        priors = [prior for prior in priors if prior is not FINE]
    best = _search(quizzes, priors[0], priors[0].mean, 1.0)
    for prior in priors[1:]:
        if _score(quizzes, prior.mean) > best.merit - _HOPELESS:
            other = _search(quizzes, prior, prior.mean, 1.0)
            best = other if other.merit > best.merit else best
    return best


def _do_trees_help(quizzes: Sequence[Quiz]) -> bool:
    """Whether they give hidden labels clearly more than an even share. FINE has little else."""
    shares = (quiz.context[quiz.answers, np.arange(len(quiz.answers))] for quiz in quizzes)
    leads = (
        quiz.worth @ (share * len(quiz.context) - 1.3)
        for quiz, share in zip(quizzes, shares, strict=True)
    )
    return float(sum(leads)) > 0


def refine(quizzes: Sequence[Quiz], choice: Choice) -> Choice:
    return _search(quizzes, choice.prior, choice.weights, 0.5)


def _search(quizzes: Sequence[Quiz], prior: Prior, start: np.ndarray, step: float) -> Choice:
    """Raise the merit, moving `step` deviations along one line at a time.

    Seven weights need few trials, and these run the one compiled smoother; a gradient would cost
    more to compile than the whole search takes.
    """

    worth = sum(float(quiz.worth.sum()) for quiz in quizzes)
    handicap = prior.handicap * min(1.0, worth / _FULL_HANDICAP_WORTH)

    @functools.cache
    def merit(*position: np.floating) -> float:
        weights = prior.mean + prior.deviation * _vector(*position)
        return _score(quizzes, weights) - float(np.square(position).sum()) / 2 - handicap

    position = (start - prior.mean) / prior.deviation
    for line in step * np.vstack([_SLOWER, np.eye(len(start), dtype=np.float32)]):
        position = _climb(merit, position, line)
    return Choice(prior.mean + prior.deviation * position, prior, merit(*position))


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
