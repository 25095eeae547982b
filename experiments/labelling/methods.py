"""The methods that `experiments.tmc` can name."""

from functools import partial
from importlib.util import find_spec

import pgvi
from experiments.labelling import peers, rules
from experiments.labelling.protocol import Labels, Method, Task
from pgvi import tmc


def label_with(model: tmc.Model, task: Task, smoothing: bool = True) -> Labels:
    """Train any model of the framework on the task, with images read along its curve."""
    signals, labels = task.sequences()
    params = tmc.fit(model, signals, labels, task.seed, progress=True).params
    found = tmc.label_probabilities(model, params, signals, labels, task.seed, smoothing=smoothing)
    return task.in_place([probabilities.argmax(axis=1) for probabilities in found])


def _estimator(task: Task) -> Labels:
    """The estimator that a user would take, with its defaults."""
    kind = pgvi.ImageSegmenter if task.is_image else pgvi.SequenceLabeler
    return kind(random_state=task.seed).fit([*task.signals], [*task.known]).transduction_


def _preset(name: str, task: Task, smoothing: bool = True) -> Labels:
    return label_with(tmc.PRESETS[name](task.classes, task.signals[0].shape[-1]), task, smoothing)


METHODS: dict[str, Method] = {
    "pgvi": _estimator,
    **{name: partial(_preset, name) for name in tmc.PRESETS},
    "dmtmc_q": partial(_preset, "dmtmc", smoothing=False),  # labelled by q alone, as in the paper
    "nearest": rules.nearest,
    "random_walker": rules.random_walker,
    "forest": peers.forest,
    "pomegranate": peers.pomegranate,
}
_NEEDS = {"random_walker": "skimage", "pomegranate": "pomegranate"}


def installed(names: list[str]) -> list[str]:
    """Those of `names` that need no library which is missing."""
    return [name for name in names if name not in _NEEDS or find_spec(_NEEDS[name])]
