"""What a method is given, what it returns, and how it is scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgvi.tmc.curves import CURVES

# One array for each image (height, width) or recording (steps,); -1 where there is no label.
Labels = Sequence[np.ndarray]


@dataclass(frozen=True)
class Task:
    """All that a method may see: no hidden label, and no name."""

    signals: Sequence[np.ndarray]  # the shape of its labels, then channels
    known: Labels
    classes: int
    seed: int = 0
    curve: str = "hilbert"  # the order in which the paper's models read an image

    @property
    def is_image(self) -> bool:
        return self.known[0].ndim == 2

    def sequences(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The signals (steps, channels) and known labels, with images read along the curve."""
        return (
            [x.reshape(len(at), -1)[at] for x, at in zip(self.signals, self._orders, strict=True)],
            [known.ravel()[at] for known, at in zip(self.known, self._orders, strict=True)],
        )

    def in_place(self, answers: Labels) -> Labels:
        """Answers to `sequences`, put back in the shapes of the known labels."""
        return [
            answer[np.argsort(order)].reshape(known.shape)
            for answer, order, known in zip(answers, self._orders, self.known, strict=True)
        ]

    @cached_property
    def _orders(self) -> list[np.ndarray]:
        return [
            CURVES[self.curve](*known.shape) if self.is_image else np.arange(len(known))
            for known in self.known
        ]


Method = Callable[[Task], Labels]


def error_rate(answers: Labels, truths: Labels, known: Labels) -> float:
    """The share of wrong answers among the hidden places that have a true label."""
    is_wrong = [
        (answer != truth)[(given < 0) & (truth >= 0)]
        for answer, truth, given in zip(answers, truths, known, strict=True)
    ]
    return float(np.concatenate(is_wrong).mean())
