"""Labelling every step of a recording from a few known labels."""

from typing import Any

import numpy as np
import pandas as pd

from pgvi.errors import InputError
from pgvi.estimators.classes import number_classes
from pgvi.estimators.columns import Plan, encode_columns, plan_columns
from pgvi.estimators.labeler import Labeler
from pgvi.estimators.signals import Kind, as_label_grids

MAX_STEPS = 200_000_000


class SequenceLabeler(Labeler):
    """Fills in the unknown labels of one or several recordings, and labels new ones.

    In `fit(x, y)`, `x` is an array (steps,) or (steps, channels) with NaN where a value is missing,
    or a data frame. `y` holds a number or string for each step, and -1, None, NaN or a blank where
    the label is unknown. Give a list of each for several recordings; results are then lists too.

    Args:
        model: "pgvi", or one of the paper's: "hmc", "pmc", "vsl", "svrnn" or "dmtmc".
        random_state: Fixes the result.
        verbose: Whether to show progress.

    Attributes:
        classes_: The classes, sorted, as `y` names them.
        transduction_: The class of each step.
        label_distributions_: (steps, classes), the probability of each class.
        estimated_error_: The share of unknown steps likely to be wrong, judged by predicting
            held-back labels; None if there are too few to tell.
        columns_: The use of each column of a data frame, or None for arrays.
    """

    _kind = Kind("sequence", ("step",), "steps", MAX_STEPS)

    def _plan_columns(self, items: list[Any], labels: list[Any]) -> Plan | None:
        if not all(isinstance(item, pd.DataFrame) for item in items):
            return None
        for frame, known in zip(items, labels, strict=True):
            if isinstance(known, pd.Series) and known.equals(frame.get(known.name)):
                raise InputError(f"x holds the labels too: drop its column {known.name!r}")
        same_names = all(frame.columns.equals(items[0].columns) for frame in items)
        planned = items if same_names else items[:1]
        shapes = [np.empty((len(frame), 0)) for frame in items]
        _, known = number_classes(as_label_grids(labels, shapes, self._kind))
        is_labelled = np.concatenate(known[: len(planned)]) >= 0
        return plan_columns(pd.concat(planned, ignore_index=True), is_labelled)

    def _read(self, item: Any, columns: Plan | None) -> Any:
        if columns is None:
            return item
        if isinstance(item, pd.DataFrame):
            return encode_columns(item, columns)
        if np.shape(item)[1:] == (len(columns),):  # the fitted frame's columns, in order
            frame = pd.DataFrame(item, columns=[entry["name"] for entry in columns])
            return encode_columns(frame, columns)
        return item
