"""How many labels are known and where, and the task that this makes of a data set."""

from typing import NamedTuple

import numpy as np

from experiments.labelling import datasets
from experiments.labelling.protocol import Labels, Task
from experiments.labelling.ways import WAYS
from pgvi.errors import InputError


class Setting(NamedTuple):
    hidden: float  # per cent
    way: str = "points"
    noise: str = ""  # for a data set that comes without any
    curve: str = "hilbert"

    def __str__(self) -> str:
        unusual = [
            value
            for name, default in self._field_defaults.items()
            if (value := getattr(self, name)) != default
        ]
        return ", ".join([f"{self.hidden:g}% hidden", *unusual])


def make_task(name: str, setting: Setting, seed: int, repeat: int) -> tuple[Task, Labels]:
    """The task, which is the same for every method, and its true labels."""
    if not 0 < setting.hidden < 100:
        raise InputError(f"--hidden={setting.hidden:g} must be above 0 and below 100")
    noise_rng, label_rng, fit_rng = np.random.default_rng([seed, repeat]).spawn(3)
    data = datasets.load(name, setting.noise, noise_rng)
    if setting.way == "points" and setting.hidden in data.published_known:
        known = data.published_known[setting.hidden]
    else:
        way, share = WAYS[setting.way], 1 - setting.hidden / 100
        known = [np.where(way(truth >= 0, share, label_rng), truth, -1) for truth in data.truths]
    shown = sum(np.count_nonzero(labels >= 0) for labels in known)
    if shown in (0, sum(np.count_nonzero(truth >= 0) for truth in data.truths)):
        nothing = "hides" if shown else "shows"
        raise InputError(f"--hidden={setting.hidden:g} {nothing} no label of {name}")
    fit_seed = int(fit_rng.integers(2**31))
    return Task(data.signals, known, data.classes, fit_seed, setting.curve), data.truths
