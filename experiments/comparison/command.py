"""A comparison from start to end: run what is missing, then report all that the folder holds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from experiments.comparison import tables
from experiments.comparison.report import Layout, Results, entry_table, write_report
from experiments.comparison.runner import Record, Run, collect, run_all
from pgvi.cli.cluster import leads
from pgvi.data.output import check_output_folder
from pgvi.errors import InputError


def compare(
    runs: Sequence[Run],
    execute: Callable[[Run], Record],
    folder: Path,
    layout: Layout,
    *,
    reference: str | None = None,
    draw: Callable[[Results], None] | None = None,
) -> None:
    """Run, print, and write results.json, the report and the figures of `draw` into `folder`.

    A failed run does not stop the others: the error is raised once all the rest is written.
    """
    check_output_folder(folder)
    if reference and reference not in {*layout.methods, *(run.method for run in runs)}:
        raise InputError(f"--reference={reference} is not one of the methods")
    failed = run_all(runs, execute, folder)
    records = collect(runs, folder) if leads() else []
    if records:
        results = Results(records, replace(layout, reference=reference or layout.reference))
        for entry in dict.fromkeys((run.dataset, run.setting) for run in runs):
            if entry in results.entries:
                print("\n" + tables.plain(entry_table(results, entry)), end="", flush=True)
        write_report(results, folder)
        if draw:
            draw(results)
        print(f"\nResults, report and figures are in {folder}")
    if len(failed) == 1:
        raise InputError(failed[0])
    if failed:
        raise InputError(f"{len(failed)} of {len(runs)} runs failed; the first: {failed[0]}")
