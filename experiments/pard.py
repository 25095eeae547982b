"""Rebuild the comparison of the PARD paper (Hang and Zhang, 2023).

python -m experiments.pard                       # a small data set that needs no download
python -m experiments.pard --dataset=corel5k --noise=100 --repeats=10
python -m experiments.pard --dataset=all --noise=all --methods=all --repeats=10 --search=paper
"""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from absl import flags

import pgvi
from experiments.comparison.command import compare
from experiments.comparison.flags import (
    choose_datasets,
    choose_methods,
    define_shared_flags,
    numbers,
)
from experiments.comparison.report import Layout
from experiments.comparison.runner import Record, Run
from experiments.multilabel.evaluation import METRICS, evaluate, published_values, without_noise
from experiments.multilabel.figures import draw_figures
from experiments.multilabel.methods import CEILING, METHODS, VERIFIED_ONLY, methods_for
from experiments.multilabel.protocol import Search
from experiments.multilabel.settings import (
    PAPER_KIND,
    PAPER_LEVELS,
    REAL,
    Setting,
    default_level,
    make_split,
    settings_of,
)
from pgvi.cli.running import run_with_flags
from pgvi.data.label_noise import NOISE_KINDS
from pgvi.data.named import MULTILABEL_NAMES, MultiLabelData, load_multilabel
from pgvi.data.output import check_output_folder
from pgvi.errors import InputError

FLAGS = flags.FLAGS
EMBEDDED = "digits"


def define_flags() -> None:
    define_shared_flags(
        dataset=EMBEDDED, methods="pard,bce,clean", repeats=1, output_dir="results/pard"
    )
    flags.DEFINE_list(
        "noise",
        None,
        "Noise levels in per cent, or all for the paper's four. The default is γ=100 under uniform"
        " noise. A data set that has its own candidates keeps them under uniform noise.",
    )
    flags.DEFINE_enum(
        "noise_kind",
        PAPER_KIND,
        NOISE_KINDS,
        "How labels are corrupted; uniform is the paper's way.",
    )
    flags.DEFINE_list("verified", "0", "Numbers of training rows whose true labels are shown.")
    flags.DEFINE_enum(
        "search",
        "quick",
        get_args(Search),
        "A short search, the paper's grid with weak points stopped early, or that grid in full.",
    )


def main() -> None:
    folder = check_output_folder(Path(FLAGS.output_dir).expanduser())
    public = [name for name in MULTILABEL_NAMES if name != EMBEDDED]
    names = choose_datasets(FLAGS.dataset, MULTILABEL_NAMES, public)
    methods = choose_methods(FLAGS.methods, METHODS, methods_for(FLAGS.noise_kind))
    levels = _noise_levels()
    verified = numbers("verified", FLAGS.verified, kind=int)
    datasets, missing = _load(names)

    settings: dict[tuple[str, str], Setting] = {}
    for name, data in datasets.items():
        for setting in settings_of(data, FLAGS.noise_kind, levels, verified):
            make_split(data, setting, seed=0, repeat=0)  # refuses a bad setting before any training
            settings[name, str(setting)] = setting
        if levels and setting.kind == REAL:
            print(f"{name} keeps its own noise: --noise does not apply to it", flush=True)

    def execute(run: Run) -> Record:
        data, setting = datasets[run.dataset], settings[run.dataset, run.setting]
        split = make_split(data, setting, seed=FLAGS.seed, repeat=run.repeat, search=FLAGS.search)
        if run.method == CEILING:
            split = without_noise(split)
        return evaluate(methods[run.method].function, split) | {"note": data.note}

    options = {"seed": FLAGS.seed, "search": FLAGS.search, "pgvi": pgvi.__version__}
    runs = [
        Run(dataset, setting, name, repeat, options, method.revision)
        for dataset, setting in settings
        for repeat in range(FLAGS.repeats)
        for name, method in methods.items()
        if name != VERIFIED_ONLY or settings[dataset, setting].verified
    ]
    if not runs:
        raise InputError(f"--methods={VERIFIED_ONLY} needs verified rows: add --verified=100")
    reference = "pard" if FLAGS.noise_kind == PAPER_KIND else "pgvi"
    layout = Layout(
        "Learning from noisy tags", METRICS, reference, [*METHODS], published_values(), [CEILING]
    )
    compare(
        runs,
        execute,
        folder,
        layout,
        reference=FLAGS.reference,
        draw=lambda results: draw_figures(results, list(settings), folder),
    )
    if missing:
        raise InputError(f"not run, since the data could not be loaded: {', '.join(missing)}")


def _noise_levels() -> list[float] | None:
    """The levels that --noise names; None leaves the level to the kind of noise."""
    if FLAGS.noise is None:
        return None
    default = default_level(FLAGS.noise_kind)
    if default is None:
        raise InputError(f"--noise_kind={FLAGS.noise_kind} has no level: leave out --noise")
    return numbers(
        "noise", FLAGS.noise, PAPER_LEVELS if FLAGS.noise_kind == PAPER_KIND else [default]
    )


def _load(names: Sequence[str]) -> tuple[dict[str, MultiLabelData], list[str]]:
    """The data sets that can be had, and the names of the rest, which do not stop the others."""
    datasets, errors = {}, {}
    for name in names:
        try:
            datasets[name] = load_multilabel(name)
        except InputError as error:
            errors[name] = error
    if not datasets:
        raise errors[names[0]]
    for name, reason in errors.items():
        print(f"SKIPPED {name}: {reason}", flush=True)
    return datasets, list(errors)


if __name__ == "__main__":
    define_flags()
    run_with_flags(main, "experiments.pard")
