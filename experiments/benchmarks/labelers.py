"""Rows for the two labelling estimators: whole fits beside their peers, and on large inputs."""

import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from experiments.benchmarks.harness import Row, Side

_CLASSES, _CHANNELS = 4, 3
_ROWS_AT_ONCE = 2**16
# What each method imports on its first call, which is start-up and not fitting.
_IMPORTS = {
    "pgvi": ("pgvi.estimators.sequence", "pgvi.estimators.image"),
    "pomegranate": ("pomegranate.hmm",),
    "forest": ("sklearn.ensemble",),
}


def _method(name: str, dataset: str) -> Callable[[], Any]:
    """Fit on 1% of the labels and fill in the rest, as `experiments.tmc` does."""
    from experiments.labelling import methods, protocol, settings

    for module in _IMPORTS[name]:
        import_module(module)
    task, truths = settings.make_task(dataset, settings.Setting(99), seed=0, repeat=0)
    label = methods.METHODS[name]
    return lambda: {"error": protocol.error_rate(label(task), truths, task.known)}


def _fit_from_disk(shape: tuple[int, ...]) -> Callable[[], Any]:
    """A memory-mapped signal over blocks of random classes, with one label in 500."""
    from pgvi import ImageSegmenter, SequenceLabeler

    rng, block = np.random.default_rng(0), 1000 if len(shape) == 1 else 100
    truth = rng.integers(_CLASSES, size=[size // block + 1 for size in shape], dtype=np.int8)
    for axis, size in enumerate(shape):
        truth = truth.take(np.arange(size, dtype=np.int32) // block, axis)
    with tempfile.TemporaryFile() as file:
        signal = np.memmap(file, np.float32, "w+", shape=(*shape, _CHANNELS))
    means, labels = rng.normal(size=(_CLASSES, _CHANNELS)), np.empty_like(truth)
    for start in range(0, truth.size, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        part = truth.ravel()[rows]
        signal.reshape(-1, _CHANNELS)[rows] = rng.normal(means[part])
        labels.ravel()[rows] = np.where(rng.random(len(part)) < 1 / 500, part, -1)
    estimator = (SequenceLabeler if len(shape) == 1 else ImageSegmenter)(random_state=0)
    return lambda: {"error": np.mean(estimator.fit(signal, labels).transduction_ != truth)}


def _side(name: str, dataset: str, repeats: int) -> Side:
    return Side(name, partial(_method, name, dataset), repeats=repeats)


ROWS = [
    Row(
        "label-hapt",
        "SequenceLabeler.fit on hapt with 1% of the labels",
        _side("pgvi", "hapt", 2),
        (_side("pomegranate", "hapt", 0),),
        unit="fit",
        target=2,
    ),
    Row(
        "segment-cattle",
        "ImageSegmenter.fit on a 256×256 image with 1% of the labels",
        _side("pgvi", "cattle", 2),
        (_side("forest", "cattle", 2),),
        unit="fit",
    ),
    *(
        Row(
            f"scale-{name}",
            f"{what}, {_CHANNELS} channels and {_CLASSES} classes, memory-mapped",
            Side("pgvi", partial(_fit_from_disk, shape), repeats=0),
            unit="fit",
            large=True,
        )
        for name, what, shape in (
            ("label-1m", "SequenceLabeler.fit on a million steps", (10**6,)),
            ("label-10m", "SequenceLabeler.fit on ten million steps", (10**7,)),
            ("segment-1295", "ImageSegmenter.fit on 1295×1295 pixels", (1295, 1295)),
            ("segment-4096", "ImageSegmenter.fit on 4096×4096 pixels", (4096, 4096)),
        )
    ),
]
