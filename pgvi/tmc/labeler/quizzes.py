"""Fields with some known labels hidden, and small stand-ins for large ones."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Float32, Int
from scipy import ndimage

from pgvi.padding import bucket
from pgvi.tmc.labeler.smoother import PIECE, Field, to_hops, to_order

# By the number of curves: how many hidden labels an abridged quiz keeps, how far it reaches from
# each along each curve in turn, and the most sites that all this can cover.
_ABRIDGED = {1: (256, 1024, 4096 * PIECE), 4: (192, 3, 512 * PIECE)}


class Quiz(NamedTuple):
    """A field, the known labels that it does not show, and what was last said of them."""

    field: Field
    sites: Int[np.ndarray, " hidden"]
    answers: Int[np.ndarray, " hidden"]
    worth: Float[np.ndarray, " hidden"]
    context: Float32[np.ndarray, "classes hidden"]
    log_q: Float32[np.ndarray, "classes hidden"]


def abridge(quizzes: Sequence[Quiz], rng: np.random.Generator) -> Sequence[Quiz]:
    """One quiz of a fixed size whose score is about that of all `quizzes`, if these are large.

    It keeps the surroundings of a few hidden labels, above all of those in doubt. Priority
    sampling (Duffield, Lund and Thorup, 2007) raises their worth to stand for the rest.
    """
    count, reach, room = _ABRIDGED[len(quizzes[0].field.hops)]
    if sum(len(quiz.field.labels) for quiz in quizzes) <= 2 * room:
        return quizzes
    importances = [quiz.worth * (_doubt(quiz) ** 0.5 + 0.03) for quiz in quizzes]
    priorities = [part / (1 - rng.random(len(part))) for part in importances]
    bar = np.sort(np.concatenate([np.zeros(count + 1), *priorities]))[-count - 1]
    parts, start = [], 0
    for quiz, importance, priority in zip(quizzes, importances, priorities, strict=True):
        kept = priority > bar
        order = to_order(np.asarray(quiz.field.hops))
        is_near = _surroundings(order, quiz.sites[kept], reach)
        number = start + np.cumsum(is_near, dtype=np.int32) - 1
        worth = quiz.worth[kept] * np.maximum(1, bar / importance[kept])
        field = _restrict(quiz.field, order, is_near, start)
        said = quiz.context[:, kept], quiz.log_q[:, kept]
        parts.append(Quiz(field, number[quiz.sites[kept]], quiz.answers[kept], worth, *said))
        start += int(is_near.sum())
    joined = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=-1), *parts)
    room = max(room, PIECE * bucket(-(-start // PIECE)))  # at an edge, a curve wraps round
    field = jax.tree.map(lambda part: _padded(part, room), joined.field)
    field.hops[:, start:] = np.arange(start, room)
    return [joined._replace(field=jax.device_put(field))]


def _doubt(quiz: Quiz) -> np.ndarray:
    return np.abs(np.expm1(quiz.log_q[quiz.answers, np.arange(len(quiz.answers))]))


def _surroundings(
    order: Int[np.ndarray, "curves sites"], sites: Int[np.ndarray, " kept"], reach: int
) -> Bool[np.ndarray, " sites"]:
    is_near = np.zeros(order.shape[1], bool)
    is_near[sites] = True
    for visits in order:
        is_near[visits] = ndimage.maximum_filter1d(is_near[visits], 2 * reach + 1)
    return is_near


def _restrict(field: Field, order: np.ndarray, is_kept: np.ndarray, start: int) -> Field:
    """The field at some of its sites, numbered from `start`, with no link to the others."""
    sources, labels, _, strength, contrasts = map(np.asarray, field)
    is_visited, shape = is_kept[order], (len(order), is_kept.sum())
    number = np.cumsum(is_kept, dtype=np.int32) - 1
    return Field(
        sources[..., is_kept],
        labels[is_kept],
        start + to_hops(number[order[is_visited]].reshape(shape)),
        (strength * np.roll(is_visited, -1, axis=1))[is_visited].reshape(shape),
        contrasts[:, is_visited].reshape(len(contrasts), *shape),
    )


def _padded(values: np.ndarray, sites: int) -> np.ndarray:
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, sites - values.shape[-1])])
