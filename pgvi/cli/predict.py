"""`pgvi predict`: apply a saved model to new data."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pgvi
from pgvi.cli import fitting, label, segment
from pgvi.data import cells, images, matrices
from pgvi.data.arff import read_arff
from pgvi.data.labels import read_classes
from pgvi.data.reading import about
from pgvi.data.tables import Table, check_table_output, read_table, write_table
from pgvi.data.tagged import MATRIX_SUFFIXES
from pgvi.errors import InputError
from pgvi.estimators.columns import Plan, encode_columns, plan_columns, used_columns


def run(options: argparse.Namespace) -> None:
    estimator = pgvi.load(options.model, verbose=sys.stderr.isatty())
    apply, own_flags = {
        "PartialMultiLabelClassifier": (_predict_tags, ()),
        "SequenceLabeler": (_predict_steps, ("sequence",)),
        "ImageSegmenter": (_predict_pixels, ("overlay", "uncertainty")),
    }[kind := type(estimator).__name__]
    for flag in ("sequence", "overlay", "uncertainty"):
        if getattr(options, flag) and flag not in own_flags:
            raise InputError(f"--{flag} does not apply to {options.model}, which holds a {kind}")
    with about(options.data):
        apply(options, estimator, getattr(estimator, "files_", {}))  # none if saved from Python
    print(f"Wrote {options.output}")


def _predict_tags(options: argparse.Namespace, estimator: Any, files: dict[str, Any]) -> None:
    plan, titles = estimator.columns_, files.get("features")
    table = None
    if options.data.suffix.lower() in (*MATRIX_SUFFIXES, ".arff"):
        features = _matrix_features(options.data, plan, titles)
    else:
        table = read_table(options.data)
        features = _table_features(table, plan, titles, [])
    check_table_output(options.output, features.shape[0])
    probabilities = np.asarray(estimator.predict_proba(features), float)
    names = np.array(list(map(str, estimator.classes_)), object)
    chosen = probabilities > estimator.threshold_
    ours = {
        fitting.free_name("row", names): np.arange(len(chosen)),
        fitting.free_name("tags", names): ["; ".join(names[row]) for row in chosen],
    }
    columns = ours | dict(zip(names, probabilities.round(6).T, strict=True))
    report = pd.DataFrame(columns)
    fitting.add_identifiers(report, np.arange(len(report)), plan, table)
    write_table(options.output, report)


def _predict_steps(options: argparse.Namespace, estimator: Any, files: dict[str, Any]) -> None:
    table = label.as_steps(read_table(options.data), estimator.columns_)
    check_table_output(options.output, len(table))
    spelling = {cells.fold(name): name for name in table.names}
    name = files.get("labels", "label")
    name = spelling.get(cells.fold(name), name)
    sequence = spelling.get(cells.fold(files["sequence"])) if files.get("sequence") else None
    sequence = table.find(options.sequence) if options.sequence else sequence
    signals = _table_features(table, estimator.columns_, None, [name, sequence])
    parts = label.sequence_rows(table, sequence)
    by_part = estimator.predict_proba([signals.take(rows, axis=0) for rows in parts])
    probabilities = label.in_table_order(by_part, parts)
    found = pd.Series(estimator.classes_[probabilities.argmax(axis=1)], dtype=object)
    confidence = probabilities.max(axis=1)
    if name in table.columns:
        known = read_classes(table, name)[0] >= 0
        if known.all():
            name = fitting.free_name(f"predicted_{name}", table.names)
        else:
            found, confidence = found.mask(known, table.raw(name)), np.where(known, 1, confidence)
    label.write_labelled(options, table, name, found, confidence)


def _predict_pixels(options: argparse.Namespace, estimator: Any, files: dict[str, Any]) -> None:
    image = images.read_image(options.data)
    if files.get("channels") == 3:
        image = np.broadcast_to(image, (*image.shape[:2], 3))  # a colour image may be all grey
    values = np.asarray(estimator.classes_)
    if "legend" not in files and not all(value in range(2**16) for value in values.tolist()):
        print("Values:", ", ".join(f"{n} = {name}" for n, name in enumerate(values, 1)))
        values = np.arange(1, len(values) + 1)
    legend = files.get("legend", {"mode": "L" if values.max() < 256 else "I;16"})
    segment.check_outputs(options, legend)
    probabilities = estimator.predict_proba(image)
    segment.write_outputs(options, image, values[probabilities.argmax(-1)], probabilities, legend)


def _matrix_features(path: Path, plan: Plan | None, names: list[str] | None) -> Any:
    """The features in the form that the model learnt from: by `plan`, by `names`, or in order."""
    if path.suffix.lower() in MATRIX_SUFFIXES:
        if plan is not None:
            raise InputError("the model learnt from named columns, and a matrix has no names")
        return matrices.as_matrices(matrices.read_variables(path), str(path)).features
    arff = read_arff(path)
    if plan is not None:
        wanted = [entry["name"] for entry in used_columns(plan)]
        return arff.frame([arff.names[at] for at in cells.match_names(wanted, arff.names)])
    if names is not None:
        features, titles = arff.matrix(arff.names)
        return features[:, cells.match_names(names, titles, "attribute")]
    labels = set(arff.label_names())
    return arff.matrix([name for name in arff.names if name not in labels])[0]


def _table_features(
    table: Table, plan: Plan | None, names: list[str] | None, left_out: list[str | None]
) -> Any:
    if plan is None and names is None:  # the model learnt from an array: take the numbers in order
        frame = table.frame([name for name in table.names if name not in left_out])
        counters = {
            entry["name"] for entry in plan_columns(frame) if entry["use"] in ("id", "date")
        }
        numbers = frame.select_dtypes(["number", "bool"])
        return numbers.drop(columns=counters, errors="ignore").to_numpy(np.float32)
    used = used_columns(plan or [{"name": name, "use": "number"} for name in names or []])
    found = [table.names[at] for at in cells.match_names([e["name"] for e in used], table.names)]
    categories = [name for name, e in zip(found, used, strict=True) if e["use"] == "category"]
    frame = table.frame(found, text=categories)
    return frame if plan else encode_columns(frame, used)
