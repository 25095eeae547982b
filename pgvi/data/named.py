"""The public data sets that the experiments name. Names may be in any letter case."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int8, Int32
from PIL import Image

from pgvi.data.download import fetch
from pgvi.data.matrices import Features, as_matrices, read_variables
from pgvi.data.sources import SOURCES
from pgvi.errors import InputError

_MULTILABEL_FILES = {
    "corel5k": ["multilabel/corel5k.mat"],
    "rcv1-s1": ["multilabel/rcv1s1.mat"],
    "corel16k-s1": ["multilabel/corel16k1.mat"],
    "yeastbp": ["multilabel/YeastBP.mat"],
    "yeastcc": ["multilabel/YeastCC.mat"],
    "yeastmf": ["multilabel/YeastMF.mat"],
    "music_emotion": ["multilabel/music_emotion.mat"],
    "music_style": ["multilabel/music_style.mat"],
    "iaprtc12": ["multilabel/lear_DenseHue__iaprtc12.mat"],
    "espgame": ["multilabel/lear_DenseHue__espgame.mat"],
    "mirflickr": ["mirflickr/data.mat", "mirflickr/target.mat", "mirflickr/partial_labels.mat"],
}
_OTHER_FEATURES = "the features are not the paper's (100 hues for its 1000), so scores differ"
_NOTES = {"iaprtc12": _OTHER_FEATURES, "espgame": _OTHER_FEATURES}
_SHAPE_NUMBERS = {"cattle": 2, "camel": 5}
_SILHOUETTE_FILES = {Path(name).stem: name for name in SOURCES if name.startswith("silhouettes/")}

MULTILABEL_NAMES = ("digits", *_MULTILABEL_FILES)
SHAPE_NAMES = tuple(_SHAPE_NUMBERS)
SILHOUETTE_NAMES = tuple(_SILHOUETTE_FILES)
RECORDING_NAMES = ("hapt", "room", "robot")


class MultiLabelData(NamedTuple):
    features: Features  # (rows, features) of float32; CSR where mostly zero
    labels: Int8[np.ndarray, "rows labels"]
    candidates: Int8[np.ndarray, "rows labels"] | None  # None where the set has no real noise
    note: str  # what a reader of its scores must be told, or ""


class Shape(NamedTuple):
    image: Float32[np.ndarray, "height width"]  # in [0, 1]
    truth: Int32[np.ndarray, "height width"]  # 0 on the shape, 1 on the background
    known: dict[int, np.ndarray]  # per cent hidden -> the authors' labels, -1 where hidden


class Recording(NamedTuple):
    signals: list[Float32[np.ndarray, "_steps channels"]]
    labels: list[Int32[np.ndarray, " _steps"]]  # index into `classes`; -1 where there is no truth
    classes: list[str]


def known_name(name: str, names: Iterable[str]) -> str:
    """The one of `names` that `name` spells, whatever its letter case, dashes and underscores."""
    spellings = {known.replace("_", "-"): known for known in names}
    try:
        return spellings[name.strip().lower().replace("_", "-")]
    except KeyError:
        choices = ", ".join(spellings.values())
        raise InputError(f"unknown data set {name!r}: choose from {choices}") from None


def load_multilabel(name: str) -> MultiLabelData:
    """One of `MULTILABEL_NAMES`, with all its rows and labels. "digits" needs no download."""
    name = known_name(name, MULTILABEL_NAMES)
    if name == "digits":
        return _digit_triples()
    paths = [fetch(file) for file in _MULTILABEL_FILES[name]]
    variables = {key: value for path in paths for key, value in read_variables(path).items()}
    features, labels, candidates = as_matrices(variables, str(paths[0]))
    if labels is None:
        raise InputError(f"{paths[0]}: the variable 'target' is missing")
    noisy = None if candidates is None else candidates.toarray()
    return MultiLabelData(features, labels.toarray(), noisy, _NOTES.get(name, ""))


def _digit_triples(rows: int = 2000) -> MultiLabelData:
    """Three of scikit-learn's handwritten digits side by side, tagged with the digits shown."""
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True)
    chosen = np.random.default_rng(0).integers(len(digits), size=(rows, 3))
    features = (pixels[chosen].reshape(rows, -1) / 16).astype(np.float32)
    labels = np.eye(10, dtype=np.int8)[digits[chosen]].max(axis=1)
    return MultiLabelData(features, labels, None, "")


def load_shape(name: str) -> Shape:
    """The noisy image, truth and known labels that the authors of the chains paper used."""
    number = _SHAPE_NUMBERS[known_name(name, SHAPE_NAMES)]
    image = _grey(f"shapes/x{number}.png").astype(np.float32) / 255
    truth = (_grey(f"shapes/y{number}.png") > 127).astype(np.int32)
    known = {
        hidden: np.load(fetch(f"shapes/y_miss_{hidden}.npy"))[number - 1].astype(np.int32)
        for hidden in (40, 60)
    }
    return Shape(image, truth, known)


def load_silhouette(name: str) -> Int32[np.ndarray, "height width"]:
    """One of `SILHOUETTE_NAMES`, without noise: 0 on the shape and 1 on the background."""
    bright = _grey(_SILHOUETTE_FILES[known_name(name, SILHOUETTE_NAMES)]) > 127
    return (bright == bright[0, 0]).astype(np.int32)


def _grey(file: str) -> np.ndarray:
    with Image.open(fetch(file)) as image:
        return np.asarray(image.convert("L"))


def load_recording(name: str) -> Recording:
    """One of `RECORDING_NAMES`: hapt has two sequences, room and robot have one."""
    name = known_name(name, RECORDING_NAMES)
    if name == "hapt":
        return _hapt()
    file, first_channel = {
        "room": ("sequences/Occupancy_Estimation.csv", 2),
        "robot": ("sequences/sensor_readings_24.data", 0),
    }[name]
    cells = np.loadtxt(fetch(file), dtype=str, delimiter=",", skiprows=1)
    classes, labels = np.unique(cells[:, -1], return_inverse=True)
    signal = cells[:, first_channel:-1].astype(np.float32)
    return Recording([signal], [labels.astype(np.int32)], classes.tolist())


def _hapt() -> Recording:
    spans = np.loadtxt(fetch("hapt/labels.txt"), dtype=int)
    classes = np.loadtxt(fetch("hapt/activity_labels.txt"), dtype=str)[:, 1].tolist()
    recording = Recording([], [], classes)
    for number in (1, 2):
        files = [f"hapt/{sensor}_exp0{number}_user01.txt" for sensor in ("acc", "gyro")]
        signal = np.hstack([np.loadtxt(fetch(file), dtype=np.float32) for file in files])
        labels = np.full(len(signal), -1, np.int32)
        for activity, first, last in spans[spans[:, 0] == number, 2:]:
            labels[first - 1 : last] = activity - 1
        recording.signals.append(signal)
        recording.labels.append(labels)
    return recording
