"""The two plain uses of verified rows, for methods that have no place for them."""

from dataclasses import replace

import numpy as np

from experiments.multilabel.paper_methods import bce
from experiments.multilabel.protocol import Fitted, Method, Task


def on_corrected_tags(method: Method, task: Task) -> Fitted:
    """Run `method` with the verified labels written over the candidates."""
    corrected = np.where(task.trusted < 0, task.candidates, task.trusted > 0)
    return method(replace(task, candidates=corrected))


def verified_only(task: Task) -> Fitted:
    """Cross-entropy on the verified rows alone. They are repeated to fill an ordinary epoch."""
    rows = np.resize(np.flatnonzero((task.trusted >= 0).all(axis=1)), len(task.trusted))
    trusted = task.trusted[rows]
    return bce(replace(task, features=task.features[rows], candidates=trusted > 0, trusted=trusted))
