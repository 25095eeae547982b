"""Turns the records of a comparison into the paper's tables, with its figures beside ours."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.comparison import tables
from experiments.comparison.runner import Record, write_text
from experiments.comparison.significance import LEVEL, ByRepeat, paired_t_test, wilcoxon_test
from experiments.comparison.tables import Cell, Table

Entry = tuple[str, str]  # data set and setting: one row of a table


class Metric(NamedTuple):
    name: str  # its key in a record's "metrics"
    title: str
    direction: int  # 1 where higher is better, -1 where lower is, 0 where it only describes
    scale: float = 1.0  # 100 shows a fraction in per cent
    digits: int = 3

    def show(self, value: float) -> str:
        return f"{self.scale * value:.{self.digits}f}"


@dataclass(frozen=True)
class Layout:
    """How one experiment presents its records."""

    title: str
    metrics: Sequence[Metric]
    reference: str  # the method that the others are tested against
    methods: Sequence[str] = ()  # the order of the columns; any others follow
    # (data set, setting, method) -> metric -> the paper's value, unscaled.
    published: Mapping[tuple[str, str, str], Mapping[str, float]] = field(default_factory=dict)
    ceilings: Sequence[str] = ()  # methods that see the truth, and so are never marked best


class Results:
    """Records, indexed by entry, method, metric and repeat."""

    def __init__(self, records: Sequence[Record], layout: Layout) -> None:
        self.layout = layout
        self.records = records
        self.entries = sorted({entry_of(record) for record in records}, key=_natural_order)
        present = {record["method"] for record in records}
        ordered = dict.fromkeys([*layout.methods, *sorted(present)])
        self.methods = [method for method in ordered if method in present]
        self._values: dict[tuple[Entry, str, str], dict[int, float]] = defaultdict(dict)
        for record in records:
            for name, value in record["metrics"].items():
                self._values[entry_of(record), record["method"], name][record["repeat"]] = value

    def values(self, entry: Entry, method: str, metric: Metric) -> ByRepeat:
        return self._values.get((entry, method, metric.name), {})

    def every(self, metric: Metric) -> list[ByRepeat]:
        return [values for key, values in self._values.items() if key[2] == metric.name]

    def mean(self, entry: Entry, method: str, metric: Metric) -> float:
        return float(np.mean(list(self.values(entry, method, metric).values())))

    def methods_with(self, metric: Metric, entries: Iterable[Entry]) -> list[str]:
        """The methods that have a value of the metric in any of the entries."""
        entries = list(entries)
        return [
            method
            for method in self.methods
            if any(self.values(entry, method, metric) for entry in entries)
        ]

    def describe(self, entry: Entry, method: str, metric: Metric, mark: str = "") -> str:
        """Mean ± deviation over the repeats, then the paper's value in brackets."""
        values = list(self.values(entry, method, metric).values())
        text = metric.show(float(np.mean(values))) if values else "–"
        if len(values) > 1:
            text += f" ± {metric.show(float(np.std(values, ddof=1)))}"
        published = self.layout.published.get((*entry, method), {}).get(metric.name)
        return text + mark + ("" if published is None else f" ({metric.show(published)})")


def entry_of(record: Record) -> Entry:
    return record["dataset"], record["setting"]


def _natural_order(entry: Entry) -> list[list[str | int]]:
    """Sorts "γ=50" before "γ=100"."""
    pieces = [re.split(r"([0-9]+)", name) for name in entry]
    return [[int(p) if index % 2 else p for index, p in enumerate(name)] for name in pieces]


def _heading(metric: Metric) -> str:
    return metric.title + {1: " ↑", -1: " ↓", 0: ""}[metric.direction]


def metric_table(results: Results, metric: Metric) -> Table:
    """One metric for every entry and method, with the t-test's marks."""
    reference = results.layout.reference
    methods = results.methods_with(metric, results.entries)
    rows = []
    for entry in results.entries:
        present = results.methods_with(metric, [entry])
        merits = {
            method: metric.direction * results.mean(entry, method, metric)
            for method in present
            if metric.direction and method not in results.layout.ceilings
        }
        row = [Cell(name) for name in entry]
        for method in methods:
            verdict = paired_t_test(
                results.values(entry, reference, metric), results.values(entry, method, metric)
            )
            mark = {1: " •", -1: " ◦", 0: ""}[verdict.sign * metric.direction]
            best = len(merits) > 1 and merits.get(method) == max(merits.values())
            row.append(Cell(results.describe(entry, method, metric, mark), best))
        if present:
            rows.append(row)
    caption = "Mean ± standard deviation over the repeats; the paper's value in brackets."
    if metric.direction:
        caption += " The best mean is bold."
    if metric.direction and reference in methods:
        caption += f" • / ◦: {reference} is better / worse by a paired t-test at {LEVEL}."
    if len({len(values) for values in results.every(metric)}) > 1:
        caption += " Not every cell has the same repeats; the tests use those that both ran."
    return Table(_heading(metric), caption, ["Data set", "Setting", *methods], rows)


def wilcoxon_table(results: Results) -> Table:
    """The reference method against each other one, over all entries that both ran."""
    reference = results.layout.reference
    others = [method for method in results.methods if method != reference]
    rows = []
    for metric in results.layout.metrics:
        cells = []
        for other in others:
            verdict = wilcoxon_test(
                [
                    (results.values(entry, reference, metric), results.values(entry, other, metric))
                    for entry in results.entries
                ]
            )
            outcome = {1: "win", -1: "loss", 0: "tie"}[verdict.sign * metric.direction]
            text = f"{outcome} [{verdict.p_value:.1e}], n={verdict.pairs}"
            cells.append(Cell(text if verdict.pairs > 1 else "–"))
        if metric.direction and any(cell.text != "–" for cell in cells):
            rows.append([Cell(metric.title), *cells])
    caption = (
        f"Two-sided at {LEVEL}, over the n entries that both methods ran; the p-value in brackets."
        " Fewer than six entries cannot give a win or a loss."
    )
    return Table("Wilcoxon signed-ranks test", caption, [f"{reference} against", *others], rows)


def cost_table(results: Results) -> Table:
    """How many repeats stand behind each cell, and how long one took."""
    seconds = defaultdict(list)
    for record in results.records:
        seconds[entry_of(record), record["method"]].append(record["seconds"])
    rows = []
    for entry in results.entries:
        times = [seconds[entry, method] for method in results.methods]
        texts = [f"{len(each)} ({np.median(each):.1f} s)" if each else "–" for each in times]
        rows.append([Cell(text) for text in [*entry, *texts]])
    caption = "The number of repeats, and the median time of one; – was not run."
    return Table("Repeats", caption, ["Data set", "Setting", *results.methods], rows)


def entry_table(results: Results, entry: Entry) -> Table:
    """Every metric of one entry, a method to a row, for the terminal."""
    metrics = [metric for metric in results.layout.metrics if results.methods_with(metric, [entry])]
    records = [record for record in results.records if entry_of(record) == entry]
    repeats = Counter(record["method"] for record in records)
    rows = [
        [Cell(method), Cell(str(repeats[method]))]
        + [Cell(results.describe(entry, method, metric)) for metric in metrics]
        for method in results.methods
        if repeats[method]
    ]
    notes = _notes(records)
    if any((*entry, method) in results.layout.published for method in repeats):
        notes.insert(0, "In brackets: the paper's value, where its tables give one.")
    header = ["Method", "Repeats", *(metric.title for metric in metrics)]
    return Table(", ".join(entry), "\n".join(notes), header, rows)


def _notes(records: Iterable[Record]) -> list[str]:
    notes = {f"{each['dataset']}: {each['note']}" for each in records if each.get("note")}
    return sorted(notes)


def write_report(results: Results, folder: Path) -> None:
    """Write report.md and report.tex."""
    every = [metric_table(results, metric) for metric in results.layout.metrics]
    every = [
        table for table in [*every, wilcoxon_table(results), cost_table(results)] if table.rows
    ]
    options = ", ".join(f"{name} {value}" for name, value in results.records[0]["options"].items())
    preface = [f"Run with {options}.", *_notes(results.records)]
    heading = "\n\n".join([f"# {results.layout.title}", *preface]) + "\n"
    write_text(folder / "report.md", "\n".join([heading, *map(tables.markdown, every)]))
    comments = "".join(f"% {line}\n" for line in ["Needs booktabs and adjustbox.", *preface])
    write_text(folder / "report.tex", "\n".join([comments, *map(tables.latex, every)]))
