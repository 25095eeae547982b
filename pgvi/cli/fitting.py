"""What the commands that train have in common."""

import argparse
import sys
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from pgvi.cli import cluster, running
from pgvi.data.cells import fold
from pgvi.data.reading import about
from pgvi.data.tables import Table
from pgvi.estimators.columns import Plan, describe_columns


def fit(
    options: argparse.Namespace, source: object, estimator: Any, *data: Any, **more: Any
) -> Any:
    """Fit with the command's seed and devices; a complaint about the data names `source`.

    In a cluster, every process but the first ends here.
    """
    progress = sys.stderr.isatty() and cluster.leads()
    estimator.set_params(random_state=options.seed, verbose=progress)
    print("Training ...", flush=True)
    with about(source), running.training_as_told(options):
        estimator.fit(*data, **more)
    if not cluster.leads():
        sys.exit(0)
    return estimator


def save(options: argparse.Namespace, estimator: Any, **about_files: Any) -> None:
    """Save the model if asked to, with what `predict` must know about the user's files."""
    if options.save:
        estimator.files_ = about_files
        estimator.set_params(verbose=False).save(options.save)
        print(f"Saved the model as {options.save}")


def print_columns(estimator: Any) -> None:
    for line in describe_columns(estimator.columns_ or []):
        print(f"Columns {line}")


def print_error_estimate(estimator: Any, unit: str) -> None:
    if estimator.estimated_error_ is not None:
        share = estimator.estimated_error_
        print(f"Estimated error on the unknown {unit}, from held-back labels: {share:.1%}")


def print_table(header: list[str], rows: list[list[Any]], most: int = 30) -> None:
    """A name and some counts on each line."""
    lines = [header] + [
        [_printable(name), *(f"{n:,}" for n in counts)] for name, *counts in rows[:most]
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *counts in lines:
        cells = [count.rjust(width) for count, width in zip(counts, widths[1:], strict=True)]
        print("  ".join(["", name.ljust(widths[0]), *cells]))
    if len(rows) > most:
        print(f"  ... and {len(rows) - most:,} more")


def _printable(name: object) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(name)[:40])


def add_identifiers(
    report: pd.DataFrame, rows: np.ndarray, plan: Plan | None, table: Table | None
) -> None:
    """Copy the table's identifiers at `rows`, as the user wrote them, so that rows can be found."""
    wanted = {fold(entry["name"]) for entry in plan or [] if entry["use"] == "id"}
    if table is not None:
        for name in [name for name in table.names if fold(name) in wanted]:
            report[free_name(name, report.columns)] = table.raw(name).array[rows]


def free_name(name: str, taken: Collection[str]) -> str:
    """A name for a column of ours that hides none of the user's."""
    return free_name(f"pgvi_{name}", taken) if name in taken else name
