"""Sample files, and one run of each command on them. Tests keep to these sizes, to compile once."""

import contextlib
import io
import os
import shlex
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from jax.experimental.compilation_cache import compilation_cache
from PIL import Image

from pgvi.cli.main import main

FIRST_RUNS = {
    "clean": "clean pets.csv --output=suspects.csv --save=tags.pgvi --plot=tags.png",
    "label": "label walk.csv --labels=state --output=filled.csv --save=steps.pgvi --plot=steps.png",
    "segment": "segment disc.png scribbles.png --output=mask.png --save=pixels.pgvi "
    "--overlay=overlay.jpg --uncertainty=doubt.png",
}


def call(line):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(shlex.split(line))
        except SystemExit as exit:
            return exit.code, out.getvalue(), err.getvalue()
    return 0, out.getvalue(), err.getvalue()


class Desk:
    """A folder with the sample files, in which to run `pgvi`."""

    def __init__(self, folder):
        self.folder, self.printed = folder, {}
        random = np.random.default_rng(0)
        self.true_tags, self.pets = pets(random)
        self.true_states, self.walk = walk(random)
        self.pets.to_csv(folder / "pets.csv", index=False)
        self.walk.to_csv(folder / "walk.csv", index=False)
        y, x = np.mgrid[:63, :100]
        self.disc = np.hypot(y - 30, x - 50) < 22
        colours = np.where(self.disc[..., None], [170, 90, 60], [70, 110, 150])
        noisy = colours + random.normal(0, 15, colours.shape)
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(folder / "disc.png")
        scribbles = np.zeros((63, 100, 4), np.uint8)
        scribbles[30, 35:65], scribbles[5:58, [8, 90]] = (255, 0, 0, 255), (0, 0, 255, 255)
        Image.fromarray(scribbles).save(folder / "scribbles.png")

    def run(self, line):
        status, out, err = call(line)
        assert (status, err) == (0, "")
        return out

    def first_run(self, command):
        """What the command printed on the sample files; its outputs are in the folder."""
        if command not in self.printed:
            self.printed[command] = self.run(FIRST_RUNS[command])
        return self.printed[command]

    def fail(self, line, status=1):
        """The one line of a run that fails, and that leaves every file as it was."""
        before = self.contents()
        code, _, err = call(line)
        assert (code, err.count("\n"), err[:6]) == (status, 1, "pgvi: ")
        assert self.contents() == before
        return err

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.iterdir()}

    def start(self, arguments, **variables):
        """A new Python process that shares the tests' compiled code."""
        cache = {"JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, *arguments], env=os.environ | cache | variables, **pipes
        )


def pets(random, rows=300):
    """Three tags that the features decide, each added falsely to a tenth of the other rows."""
    signal = random.normal(size=(rows, 3))
    truth = pd.DataFrame(signal > 0.3, columns=["=1+1", "cat", "sea lion"])
    tagged = (truth | (random.random((rows, 3)) < 0.1)).assign(always=True)
    return truth, pd.DataFrame(
        {
            "photo_id": [f"{10**18 + 7 * row}" for row in range(rows)],
            "taken": pd.date_range("2024-01-01", periods=rows).strftime("%d.%m.%Y"),
            "tiny": signal[:, 0] * 1e-6,
            "huge": signal[:, 1] * 1e6,
            "plain": signal[:, 2],
            "unit": "kg",
            "site": random.choice(["Zürich", "Bern"], rows),
            "tags": ["; ".join(tagged.columns[row]) for row in tagged.to_numpy()],
        }
    )


def walk(random):
    truth = np.repeat(["rest", "NA"] * 3, 40)
    signal = random.normal(0, 0.4, (240, 2)) + (truth == "rest")[:, None] * [2, -2]
    signal[[7, 100], 0] = signal[100, 1] = np.nan
    frame = pd.DataFrame(signal.round(3), columns=["ax", "ay"])
    frame.insert(0, "time", np.arange(240) / 50)
    return truth, frame.assign(state=np.where(np.arange(240) % 10 == 5, truth, ""))


@pytest.fixture(scope="session")
def shared_desk(tmp_path_factory):
    if not jax.config.jax_compilation_cache_dir:  # keep out of the user's own cache
        jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("compiled")))
        compilation_cache.reset_cache()
    jax.clear_caches()  # what earlier tests compiled may not be on disk
    return Desk(tmp_path_factory.mktemp("desk"))


@pytest.fixture
def desk(shared_desk, monkeypatch):
    monkeypatch.chdir(shared_desk.folder)
    return shared_desk
