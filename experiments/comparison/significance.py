"""The paper's two significance tests: over the repeats of one entry, and over all entries."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import stats

LEVEL = 0.05

ByRepeat = Mapping[int, float]


class Verdict(NamedTuple):
    sign: int  # 1 where the first method is significantly higher, -1 lower, else 0
    p_value: float
    pairs: int


def _differences(first: ByRepeat, second: ByRepeat) -> Float[np.ndarray, " repeats"]:
    """Only repeats that both methods ran are paired: those had the same split and noise."""
    return np.array([first[repeat] - second[repeat] for repeat in first if repeat in second])


def paired_t_test(first: ByRepeat, second: ByRepeat) -> Verdict:
    """Two-sided paired t-test over the repeats of one data set and setting."""
    differences = _differences(first, second)
    if len(differences) < 2 or not differences.any():
        return Verdict(0, 1.0, len(differences))
    no_spread = np.allclose(differences, differences[0], rtol=1e-9, atol=0)
    p_value = 0.0 if no_spread else float(stats.ttest_1samp(differences, 0).pvalue)
    return Verdict(int(np.sign(differences.mean())) * (p_value < LEVEL), p_value, len(differences))


def wilcoxon_test(entries: Sequence[tuple[ByRepeat, ByRepeat]]) -> Verdict:
    """Two-sided Wilcoxon signed-ranks test over the mean difference in each entry."""
    paired = [_differences(first, second) for first, second in entries]
    means = np.array([differences.mean() for differences in paired if len(differences)])
    nonzero = means[means != 0]
    if len(nonzero) < 2:
        return Verdict(0, 1.0, len(means))
    p_value = float(stats.wilcoxon(nonzero).pvalue)
    signed_ranks = np.sign(nonzero) @ stats.rankdata(np.abs(nonzero))
    return Verdict(int(np.sign(signed_ranks)) * (p_value < LEVEL), p_value, len(means))
