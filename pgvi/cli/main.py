"""The `pgvi` command: its flags. Each subcommand's module is imported only when it runs."""

import argparse
import contextlib
import importlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from absl import app
from absl.flags import argparse_flags

from pgvi.cli import cluster, running

_COLUMNS = "names, patterns such as 'tag_*' or ranges such as first:last, separated by commas"


class _Parser(argparse_flags.ArgumentParser):
    def __init__(self, **settings: object) -> None:
        super().__init__(**settings | {"inherited_absl_flags": None, "allow_abbrev": False})

    def error(self, message: str) -> NoReturn:
        raise app.UsageError(f"{message} (see '{self.prog} --help')")


def main(argv: Sequence[str] | None = None) -> None:
    def start() -> None:
        options = _parser().parse_args(argv)
        _check_paths(options)
        with cluster.joined_if(getattr(options, "spread", False)):
            importlib.import_module(f"pgvi.cli.{options.command}").run(options)

    running.run(start)


def _check_paths(options: argparse.Namespace) -> None:
    """Find a missing input or a bad place for an output before anything slow is loaded."""
    from pgvi.data.output import check_output

    paths = {name: value for name, value in vars(options).items() if isinstance(value, Path)}
    written = ("output", "save", "plot", "overlay", "uncertainty")
    inputs = [path for name, path in paths.items() if name not in written]
    for path in inputs:
        path.open("rb").close()
    flag_of: dict[Path, str] = {}
    for name in filter(paths.__contains__, written):
        check_output(paths[name], keep=inputs)
        if (other := flag_of.setdefault(paths[name].resolve(), name)) != name:
            raise app.UsageError(f"--{other} and --{name} name the same file, {paths[name]}")


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("expected the name of a file")
    return Path(text).expanduser()  # a shell leaves the ~ in --output=~/file alone


def _seed(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 to {2**31 - 1}")
    return int(text)


def _positive(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError("expected a number above 0")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="pgvi", description="Recover true labels from weak ones.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, output: str, **inputs: str) -> argparse.ArgumentParser:
        flags = commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".")
        for input_name, text in inputs.items():
            flags.add_argument(input_name, type=_path, metavar=input_name.upper(), help=text)
        flags.add_argument("--output", type=_path, metavar="FILE", required=True, help=output)
        return flags

    clean = command(
        "clean",
        "find the tags that are probably false",
        "table of row (from 0), label, probability and verdict; least likely first",
        data="features and tags: CSV, .xlsx, .parquet, .arff, .mat or .npz",
    )
    clean.add_argument("--labels", metavar="COLUMNS", help=f"the tags' columns: {_COLUMNS}")
    clean.add_argument(
        "--trusted", type=_path, metavar="FILE", help="an earlier output, with verdicts yes or no"
    )
    clean.add_argument(
        "--noise",
        choices=["false", "missing", "single", "two-sided"],
        default="false",
        help="what is wrong with the tags: some are false (the default), some are missing, "
        "each row has a single one of its tags, or there are both false and missing ones",
    )
    clean.add_argument(
        "--tags_per_row",
        type=_positive,
        metavar="NUMBER",
        help="the mean number of true tags, if known",
    )

    label = command(
        "label",
        "fill in the blank labels of a recording",
        "the table with its blanks filled, and a column `confidence`",
        data="a table with one row for each step, in order: CSV, .xlsx or .parquet",
    )
    label.add_argument("--labels", metavar="COLUMN", required=True, help="blank where unknown")

    segment = command(
        "segment",
        "label every pixel of an image from a few scribbles",
        "the mask, in the scribbles' values or colours",
        image="a grey or colour image",
        scribbles="an image of the same size; 0 or transparent is unknown",
    )

    predict = command(
        "predict",
        "apply a saved model to new data",
        "a table of tags, the labelled recording, or a mask",
        model="a file from --save",
        data="data of the kind that the model learnt from",
    )

    for flags in (label, predict):
        flags.add_argument(
            "--sequence", metavar="COLUMN", help="a column that tells recordings apart"
        )
    for flags in (segment, predict):
        flags.add_argument(
            "--overlay", type=_path, metavar="FILE", help="draw the mask on the image"
        )
        flags.add_argument(
            "--uncertainty", type=_path, metavar="FILE", help="draw a map, bright where unsure"
        )
    for flags in (clean, label):
        flags.add_argument("--ignore", metavar="COLUMNS", help="columns not to learn from")
        flags.add_argument("--plot", type=_path, metavar="FILE", help="draw the result")
    for flags in (label, segment):
        flags.add_argument(
            "--model",
            choices=["pgvi", "hmc", "pmc", "vsl", "svrnn", "dmtmc"],
            default="pgvi",
            help="the default, or one of the paper's",
        )
    for flags in (clean, label, segment):
        flags.add_argument(
            "--save", type=_path, metavar="FILE", help="keep the model for `predict`"
        )
        flags.add_argument("--seed", type=_seed, default=0, help="fixes the result (default: 0)")
        flags.add_argument("--spread", action="store_true", help=running.SPREAD_HELP)
        flags.add_argument("--checkpoint", metavar="FOLDER", help=running.CHECKPOINT_HELP)
    return parser
