"""`pgvi label`: fill in the blank labels of a recording."""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd

import pgvi
from pgvi.cli import fitting, plots
from pgvi.data import cells
from pgvi.data.labels import class_values, merge_spellings, read_classes
from pgvi.data.reading import about
from pgvi.data.tables import Table, check_table_output, read_table, write_amended
from pgvi.data.tagged import other_columns
from pgvi.estimators.columns import Plan, plan_columns


def run(options: argparse.Namespace) -> None:
    plots.check_format(options.plot)
    table = read_table(options.data)
    check_table_output(options.output, len(table))
    name = table.find(options.labels)
    sequence = table.find(options.sequence) if options.sequence else None
    with about(table.source):
        channels = other_columns(table.names, [name, sequence or name], options.ignore)
        signals = table.frame(channels)
        table = as_steps(table, plan_columns(signals))
    if len(table) > len(signals):
        signals = table.frame(channels)
    known, names = read_classes(table, name)
    parts = sequence_rows(table, sequence)
    print(f"{table.source}: {len(table):,} steps, {(known >= 0).sum():,} of them labelled")
    if _ends_with_our_confidence(table, signals):
        print(f"Column ignored as the output of an earlier run: {table.names[-1]!r}")
        signals = signals.drop(columns=table.names[-1])
    if clock := _disordered_clock(signals, parts):
        print(f"Warning: rows are taken in their order, but {clock!r} jumps back and forth")

    labels = np.array([*class_values(names), None], dtype=object)[known]
    estimator = fitting.fit(
        options,
        f"{table.source}, labels in {name!r}",
        pgvi.SequenceLabeler(model=options.model),
        [signals.iloc[rows] for rows in parts],
        [labels[rows] for rows in parts],
    )
    probabilities = in_table_order(estimator.label_distributions_, parts)
    found = pd.Index(class_values(names)).get_indexer(estimator.classes_)[probabilities.argmax(1)]
    confidence = probabilities.max(axis=1)

    # A filled cell copies a known cell of its class, and so has the user's own type and spelling.
    text = table.text(name).to_numpy(object)
    examples = [int((text == spelling).argmax()) for spelling in names]
    filled = table.raw(name).iloc[
        np.where(known >= 0, np.arange(len(table)), np.take(examples, found))
    ]
    write_labelled(options, table, name, filled, confidence)

    fitting.print_columns(estimator)
    counts = [np.bincount(x, minlength=len(names)) for x in (known[known >= 0], found[known < 0])]
    fitting.print_table(
        ["class", "known", "filled"], [*map(list, zip(names, *counts, strict=True))]
    )
    if (known < 0).any():
        fitting.print_error_estimate(estimator, "steps")
        rows = [parts[part][step] for part, step in estimator.suggest(10)]
        print(f"Most worth labelling next: {table.unit}s {', '.join(map(str, table.lines(rows)))}")
    else:
        print("Every step was labelled already: leave a cell blank where its label is unknown")
    print(f"Wrote {options.output}")
    fitting.save(options, estimator, labels=name, sequence=sequence)
    if options.plot:
        shown = [entry["name"] for entry in estimator.columns_ if entry["use"] == "number"]
        plots.draw_recording(options.plot, signals[shown], parts, known, found, confidence, names)


def _ends_with_our_confidence(table: Table, signals: pd.DataFrame) -> bool:
    """Whether the table came from `pgvi label`, whose confidence gives the known labels away."""
    last = table.names[-1]
    if last.removeprefix("pgvi_") != "confidence" or last not in signals:
        return False
    return bool(signals[last].dtype.kind == "f" and signals[last].max() == 1)


def _disordered_clock(signals: pd.DataFrame, parts: Sequence[np.ndarray]) -> str | None:
    """A column of times that often falls within a recording, as in a shuffled table."""
    for name, column in signals.items():
        if cells.fold(str(name)) in ("time", "timestamp", "datetime", "date"):
            ranks = pd.factorize(column, sort=True)[0]
            steps = np.concatenate([np.diff(ranks[rows]) for rows in parts])
            if (steps < 0).sum() > 0.3 * max(len(steps), 10):
                return str(name)
    return None


def as_steps(table: Table, plan: Plan | None) -> Table:
    """A row of bare separators is a step with nothing observed, unless steps have a clock."""
    has_clock = any(entry["use"] in ("id", "date") for entry in plan or [])
    return table if has_clock else table.with_bare_rows()


def sequence_rows(table: Table, column: str | None) -> list[np.ndarray]:
    """The rows of each recording. A blank in `column` continues the recording above it."""
    if column is None:
        return [np.arange(len(table))]
    text = table.text(column)
    text = text.mask(text == "").ffill().fillna("")
    codes, _ = pd.factorize(text.map(merge_spellings(dict.fromkeys(text.unique(), 1))[0]))
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def in_table_order(values: Sequence[np.ndarray], parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate(values)[np.argsort(np.concatenate(parts), kind="stable")]


def write_labelled(
    options: argparse.Namespace, table: Table, name: str, labels: pd.Series, confidence: np.ndarray
) -> None:
    changes = {
        name: labels.reset_index(drop=True),
        fitting.free_name("confidence", [name, *table.names]): pd.Series(
            confidence, dtype=float
        ).round(4),
    }
    write_amended(options.output, table, changes)
