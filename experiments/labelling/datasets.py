"""The images and recordings, with their true labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from experiments.labelling.protocol import Labels
from pgvi.data import named
from pgvi.data.image_noise import autoregressive_noise, multiplicative_noise
from pgvi.tmc.curves import hilbert_order

EMBEDDED = "flower"
# Data sets that are only a shape, so that the noise is ours to add.
CLEAN = (EMBEDDED, *named.SILHOUETTE_NAMES)
DATASETS = (EMBEDDED, *named.SHAPE_NAMES, *named.SILHOUETTE_NAMES, *named.RECORDING_NAMES)

NOISES: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "autoregressive": lambda truth, rng: autoregressive_noise(
        truth, hilbert_order(*truth.shape), rng
    ),
    "multiplicative": multiplicative_noise,
}


@dataclass(frozen=True)
class DataSet:
    signals: Sequence[np.ndarray]
    truths: Labels
    classes: int
    # Per cent hidden -> the labels that the paper's authors kept.
    published_known: Mapping[float, Labels] = field(default_factory=dict)


def load(name: str, noise: str, rng: np.random.Generator) -> DataSet:
    """One of `DATASETS`. `noise` and `rng` matter only for those in `CLEAN`."""
    if name in named.RECORDING_NAMES:
        signals, truths, classes = named.load_recording(name)
        return DataSet(signals, truths, len(classes))
    if name in named.SHAPE_NAMES:
        image, truth, known = named.load_shape(name)
        return DataSet([image[..., None]], [truth], 2, {share: [known[share]] for share in known})
    truth = _flower() if name == EMBEDDED else named.load_silhouette(name)
    return DataSet([NOISES[noise](truth, rng)[..., None]], [truth], 2)


def _flower(height: int = 160, width: int = 200) -> np.ndarray:
    """Seven uneven petals: 0 on the shape and 1 on the background, as in the paper's images."""
    rows, columns = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    angle = np.arctan2(rows, columns)
    outline = 0.62 + 0.24 * np.cos(7 * angle) + 0.07 * np.sin(2 * angle)
    return (np.hypot(rows, columns) > outline).astype(np.int32)
