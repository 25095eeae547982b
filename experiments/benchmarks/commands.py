"""Whole commands, from the start of Python to the last file written.

The first call of a row has an empty cache of compiled code, and the later ones reuse it.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from PIL import Image

from experiments.benchmarks.harness import Row, Side
from pgvi.data import named


def _tags(folder: Path) -> None:
    data = named.load_multilabel("mirflickr")
    scipy.io.savemat(folder / "in.mat", {"data": data.features, "candidates": data.candidates})


def _recording(folder: Path) -> None:
    hapt = named.load_recording("hapt")
    labels = hapt.labels[0]
    kept = (np.random.default_rng(0).random(len(labels)) < 0.01) & (labels >= 0)
    table = pd.DataFrame(hapt.signals[0]).add_prefix("channel")
    table["activity"] = np.where(kept, np.take(hapt.classes, labels), "")
    table.to_csv(folder / "in.csv", index=False)


def _image(folder: Path) -> None:
    shape = named.load_shape("cattle")
    kept = np.random.default_rng(0).random(shape.truth.shape) < 0.01
    Image.fromarray((255 * shape.image).astype(np.uint8)).save(folder / "in.png")
    Image.fromarray((kept * (shape.truth + 1)).astype(np.uint8)).save(folder / "scribbles.png")


_LABEL = "label in.csv --labels=activity --output=out.csv"


def _model(folder: Path) -> None:
    _recording(folder)
    _run(f"{_LABEL} --save=model.pgvi", folder, "compiled in training")


def _run(line: str, folder: Path, cache: str) -> None:
    variables = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / cache)}
    command = [sys.executable, "-m", "pgvi", *line.split()]
    subprocess.run(command, cwd=folder, env=variables, check=True, stdout=subprocess.DEVNULL)


def _command(line: str, write_input: Callable[[Path], None] | None) -> Callable[[], object]:
    folder = tempfile.TemporaryDirectory()
    if write_input:
        write_input(Path(folder.name))

    def work() -> None:
        _run(line, Path(folder.name), "compiled")

    return work


def _row(name: str, what: str, line: str, write_input: Callable[[Path], None] | None) -> Row:
    side = Side("pgvi", partial(_command, line, write_input), repeats=1 if write_input else 5)
    return Row(
        f"command-{name}", f"`pgvi {line.split()[0]}` as a process: {what}", side, unit="run"
    )


ROWS = (
    _row("help", "no input", "--help", None),
    _row("clean", "mirflickr, 5,000 rows", "clean in.mat --output=out.csv", _tags),
    _row("label", "one hapt recording as CSV, 1% labelled", _LABEL, _recording),
    _row(
        "segment",
        "cattle, 256×256, 1% labelled",
        "segment in.png scribbles.png --output=out.png",
        _image,
    ),
    _row("predict", "that recording", "predict model.pgvi in.csv --output=out.csv", _model),
)
