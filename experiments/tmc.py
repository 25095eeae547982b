"""Rebuild the table and figures of the triplet Markov chains paper (Morales and Petetin, 2023).

python -m experiments.tmc                        # a shape that needs no download
python -m experiments.tmc --dataset=cattle --hidden=40
python -m experiments.tmc --dataset=cattle,camel --hidden=40,60 --methods=all --repeats=5
python -m experiments.tmc --dataset=hapt --hidden=95.6 --labelling=spans --methods=pgvi,forest
"""

import itertools
import re
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
from absl import flags

from experiments.comparison.command import compare
from experiments.comparison.flags import (
    choose_datasets,
    choose_methods,
    define_shared_flags,
    numbers,
)
from experiments.comparison.report import Layout, Metric
from experiments.comparison.runner import Record, Run
from experiments.labelling.datasets import CLEAN, DATASETS, EMBEDDED, NOISES
from experiments.labelling.figure import draw_answers
from experiments.labelling.methods import METHODS, installed
from experiments.labelling.protocol import error_rate
from experiments.labelling.settings import Setting, make_task
from experiments.labelling.ways import WAYS
from pgvi.cli.running import run_with_flags
from pgvi.data.output import check_output_folder, written_whole
from pgvi.tmc.curves import CURVES

FLAGS = flags.FLAGS

# The paper's Table 1, in per cent.
_TABLE = {
    ("cattle", 40): {"vsl": 15.64, "svrnn": 16.55, "dmtmc": 1.93},
    ("camel", 40): {"vsl": 41.84, "svrnn": 12.12, "dmtmc": 2.60},
    ("camel", 60): {"vsl": 41.80, "svrnn": 21.38, "dmtmc": 3.62},
}
LAYOUT = Layout(
    "Labelling from a few labels",
    [Metric("error_rate", "Error (%)", -1, scale=100, digits=2)],
    reference="dmtmc",
    methods=[*METHODS],
    published={
        (dataset, str(Setting(hidden)), method): {"error_rate": error / 100}
        for (dataset, hidden), errors in _TABLE.items()
        for method, error in errors.items()
    },
)


def define_flags() -> None:
    methods = ",".join(installed(["vsl", "svrnn", "dmtmc", "nearest", "random_walker"]))
    define_shared_flags(dataset=EMBEDDED, methods=methods, repeats=1, output_dir="results/tmc")
    flags.DEFINE_list("hidden", "40", "Shares of the labels to hide, in per cent.")
    flags.DEFINE_enum("labelling", "points", [*WAYS], "Where the labels that are left lie.")
    flags.DEFINE_enum(
        "noise", "autoregressive", [*NOISES], "Eq. 18 or 19, for a shape that has no noise."
    )
    flags.DEFINE_enum("curve", "hilbert", [*CURVES], "How the paper's models read an image.")


def main() -> None:
    folder = check_output_folder(Path(FLAGS.output_dir).expanduser())
    names = choose_datasets(FLAGS.dataset, DATASETS)
    methods = choose_methods(FLAGS.methods, METHODS, installed([*METHODS]))
    settings: dict[tuple[str, str], Setting] = {}
    for name, hidden in itertools.product(names, numbers("hidden", FLAGS.hidden, (40, 60))):
        setting = Setting(hidden, FLAGS.labelling, FLAGS.noise * (name in CLEAN), FLAGS.curve)
        make_task(name, setting, FLAGS.seed, 0)  # refuses a bad setting before any training
        settings[name, str(setting)] = setting

    def execute(run: Run) -> Record:
        setting = settings[run.dataset, run.setting]
        task, truths = make_task(run.dataset, setting, FLAGS.seed, run.repeat)
        started = time.perf_counter()
        answers = methods[run.method].function(task)
        seconds = time.perf_counter() - started
        error = error_rate(answers, truths, task.known)
        if run.repeat == 0:
            with written_whole(_answers_path(run, folder)) as partial:
                np.savez_compressed(partial, *answers)
        return {"seconds": seconds, "metrics": {"error_rate": error}}

    options = {"seed": FLAGS.seed, "pgvi": version("pgvi")}
    runs = [
        Run(*entry, name, repeat, options, method.revision)
        for entry in settings
        for repeat in range(FLAGS.repeats)
        for name, method in methods.items()
    ]
    compare(
        runs,
        execute,
        folder,
        LAYOUT,
        reference=FLAGS.reference,
        draw=lambda _: _draw(runs, settings, folder),
    )


def _answers_path(run: Run, folder: Path) -> Path:
    """Answers are kept, so that a resumed comparison can draw them."""
    return run.path(folder).with_suffix(".npz")


def _draw(runs: Sequence[Run], settings: dict[tuple[str, str], Setting], folder: Path) -> None:
    for entry, setting in settings.items():
        answers = {}
        for run in runs:
            if (run.dataset, run.setting) == entry and _answers_path(run, folder).exists():
                with np.load(_answers_path(run, folder)) as saved:
                    answers[run.method] = list(saved.values())
        name = "_".join(re.findall(r"[\w.-]+", " ".join(entry)))
        draw_answers(folder / f"{name}.png", *make_task(entry[0], setting, FLAGS.seed, 0), answers)


if __name__ == "__main__":
    define_flags()
    run_with_flags(main, "experiments.tmc")
