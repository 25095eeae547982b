"""`pgvi clean`: list the tags that are probably false."""

import argparse
import contextlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

import pgvi
from pgvi.cli import fitting, plots
from pgvi.data.reading import MAX_CELLS, check_size
from pgvi.data.tables import check_table_output, read_table, write_table
from pgvi.data.tagged import Tagged, read_tagged, read_verdicts
from pgvi.errors import InputError

Verdicts = dict[tuple[int, int], int]


def run(options: argparse.Namespace) -> None:
    plots.check_format(options.plot)
    data = read_tagged(options.data, options.labels, options.ignore)
    rows, labels = data.candidates.shape
    check_table_output(options.output, data.candidates.nnz)
    verdicts = read_verdicts(options.trusted, data) if options.trusted else {}
    _protect_verdicts(options.output, verdicts, data)
    source = data.table.source if data.table else options.data
    print(
        f"{source}: {rows:,} rows, {labels:,} labels, {data.candidates.nnz:,} tags, "
        f"{len(verdicts):,} verdicts"
    )

    trusted = None
    if verdicts:
        check_size(options.trusted, rows * labels, MAX_CELLS, "cells (rows × labels)")
        trusted = np.full((rows, labels), -1, np.int8)
        trusted[tuple(np.transpose(list(verdicts)))] = list(verdicts.values())
    estimator = pgvi.PartialMultiLabelClassifier(
        noise=options.noise, tags_per_row=options.tags_per_row
    )
    fitting.fit(options, source, estimator, data.features, data.candidates, trusted=trusted)
    estimator.classes_ = np.array(data.label_names, object)  # a sparse matrix has no names

    report = _report(data, estimator, trusted)
    summary = _summary(report, data.label_names)
    write_table(options.output, report.drop(columns="tagged") if report["tagged"].all() else report)
    fitting.print_columns(estimator)
    fitting.print_table(list(summary.columns), summary.to_numpy().tolist())
    false, tagged = summary["look false"].sum(), summary["tagged"].sum()
    print(f"{false:,} of {tagged:,} tags look false (probability under one half)")
    if "look missing" in summary:
        print(f"{summary['look missing'].sum():,} look missing; they are last, with tagged = 0")
    print(f"Most worth verifying next: rows {', '.join(map(str, estimator.suggest(10)))}")
    print(f"Wrote {options.output}: write yes or no by each tag you check; pass it as --trusted")
    fitting.save(options, estimator, features=data.feature_names)
    if options.plot:
        plots.draw_tags(options.plot, summary)


def _protect_verdicts(output: Path, verdicts: Verdicts, data: Tagged) -> None:
    """Refuse to write over checking that this run was not given."""
    at_risk = False
    with contextlib.suppress(InputError, FileNotFoundError):  # no table, or none with verdicts
        table = read_table(output)
        at_risk = bool((table.text(table.find("verdict")) != "").any())
        if at_risk:
            earlier = read_verdicts(output, data)
            at_risk = not earlier.keys() <= verdicts.keys()
    if at_risk:
        raise InputError(
            f"cannot write {output}: it holds verdicts that would be lost; "
            "pass it as --trusted, and choose another --output"
        )


def _report(data: Tagged, estimator: Any, trusted: np.ndarray | None) -> pd.DataFrame:
    """The tags, least likely first; then those that look missing or have a verdict."""
    probabilities = estimator.label_distributions_
    listed = data.candidates.astype(bool) + scipy.sparse.csr_array(probabilities > 0.5)
    if trusted is not None:
        listed = listed + scipy.sparse.csr_array(trusted >= 0)
    rows, labels = listed.nonzero()
    probability = np.ravel(probabilities[rows, labels]).astype(float)
    tagged = np.ravel(data.candidates[rows, labels])
    report = pd.DataFrame(
        {
            "row": rows,
            "label": np.array(data.label_names, object)[labels],
            "probability": probability.round(6),
            "verdict": ""
            if trusted is None
            else np.array(["no", "yes", ""])[trusted[rows, labels]],
            "tagged": tagged,
        }
    )
    fitting.add_identifiers(report, rows, estimator.columns_, data.table)
    return report.iloc[np.lexsort((np.where(tagged, probability, -probability), -tagged))]


def _summary(report: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Counts for each label, the most doubted first."""
    tagged, likely = report["tagged"] == 1, report["probability"] >= 0.5
    counts = {"tagged": tagged, "look false": tagged & ~likely}
    if (~tagged & likely).any():
        counts["look missing"] = ~tagged & likely
    summary = pd.DataFrame(counts).groupby(report["label"]).sum().reindex(names, fill_value=0)
    return summary.sort_values(["look false", "tagged"], ascending=False).reset_index()
