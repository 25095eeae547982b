"""Where a run's candidates come from: the data set's own, or noise of some kind and level."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from experiments.multilabel.protocol import Search, Split, keep_commonest_labels, split_rows
from pgvi.data.label_noise import DEFAULT_LEVELS, NOISE_KINDS
from pgvi.data.named import MultiLabelData

PAPER_KIND = "uniform"
PAPER_LEVELS = (100, 150, 200, 250)
REAL = "real"


class Setting(NamedTuple):
    kind: str  # REAL, or a kind of synthetic noise
    level: float | None = None  # per cent; None for a kind that has no level
    verified: int = 0  # training rows whose true labels are shown

    def __str__(self) -> str:
        if self.level is None:
            noise = self.kind
        elif self.kind == PAPER_KIND:
            noise = f"γ={self.level:.10g}"
        else:
            noise = f"{self.kind} {self.level:.10g}%"
        return f"{noise} + {self.verified} verified" if self.verified else noise


def default_level(kind: str) -> float | None:
    """A kind of noise's usual level in per cent, or None where it has no level."""
    return None if kind == "single" else 100 * DEFAULT_LEVELS[kind]


def settings_of(
    data: MultiLabelData, kind: str, levels: Sequence[float] | None, verified: Sequence[int]
) -> list[Setting]:
    """The settings to run on one data set. Its own candidates take the paper's noise's place."""
    if kind == PAPER_KIND and data.candidates is not None:
        return [Setting(REAL, None, rows) for rows in verified]
    chosen: Sequence[float | None] = levels or [default_level(kind)]
    return [Setting(kind, each, rows) for each in chosen for rows in verified]


def make_split(
    data: MultiLabelData, setting: Setting, *, seed: int, repeat: int, search: Search = "quick"
) -> Split:
    """One repeat. Its rows depend on the seed and repeat alone, its noise also on the setting."""
    split_rng, noise_rng = np.random.default_rng([seed, repeat]).spawn(2)
    features, labels = data.features, data.labels > 0
    if data.candidates is None:
        features, labels = keep_commonest_labels(features, labels)
    if setting.kind == REAL:
        candidates = np.asarray(data.candidates) > 0
    else:
        candidates = NOISE_KINDS[setting.kind](labels, (setting.level or 0) / 100, noise_rng)
    return split_rows(
        features,
        labels,
        candidates,
        split_rng,
        verified=setting.verified,
        noise_kind=setting.kind,
        search=search,
    )
