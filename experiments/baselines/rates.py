"""Each label's rate of false tags, Pr(s=1 | y=0), and of missing tags, Pr(s=0 | y=1)."""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from experiments.multilabel.paper_methods import bce
from experiments.multilabel.protocol import Labels, Task

Rates = Float[np.ndarray, " labels"]

_KINDS_WITH_MISSING_TAGS = ("missing", "single", "two-sided")
# A label's count is joined by this many cases at the rate of all labels: a rare one has few.
_POOLED_CASES = 20


def noise_rates(task: Task) -> tuple[Rates, Rates]:
    """The rates of false and of missing tags.

    Where no tag is missing this is the estimate of Xie and Huang (2023): some row surely lacks
    each label, so its fitted chance of the tag is the rate. Their mirror image for missing tags
    needs a row that surely has the label, which a linear model seldom finds. Where tags are
    missing, both rates are therefore counted on the validation rows.
    """
    labels, tags = task.validation_labels, task.validation_candidates
    if task.noise_kind in _KINDS_WITH_MISSING_TAGS:
        return counted_rate(tags, ~labels), counted_rate(~tags, labels)
    false_rate = expit(bce(task).predict(task.features)[0]).min(axis=0)
    return false_rate, np.zeros_like(false_rate)


def counted_rate(event: Labels, among: Labels) -> Rates:
    events, cases = np.sum(event & among, axis=0), among.sum(axis=0)
    pooled = events.sum() / max(cases.sum(), 1)
    return ((events + _POOLED_CASES * pooled) / (cases + _POOLED_CASES)).astype(np.float32)
