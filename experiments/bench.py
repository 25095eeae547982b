"""Time pgvi beside its peers: `python -m experiments.bench [--rows=pard-step]`."""

import importlib
import json
import pkgutil
from pathlib import Path
from typing import Any

from absl import flags

from experiments import benchmarks
from experiments.benchmarks.harness import Row, Side, Timing, measure
from pgvi.cli.running import run_with_flags
from pgvi.data.output import check_output_folder, written_whole
from pgvi.errors import InputError

_MEBIBYTE = 1 << 20


def all_rows() -> list[Row]:
    """The `ROWS` of every module in `experiments.benchmarks`, PARD's step first."""
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    names = [name for name in names if not name.startswith("torch_")]  # peers, which need PyTorch
    names.sort(key=lambda name: name != "pard")
    modules = [importlib.import_module(f"{benchmarks.__name__}.{name}") for name in names]
    return [row for module in modules for row in getattr(module, "ROWS", ())]


def select(rows: list[Row], prefixes: list[str]) -> list[Row]:
    """The rows whose names start with one of `prefixes`; with none, all but the large ones."""
    if not prefixes or prefixes == ["all"]:
        return [row for row in rows if prefixes or not row.large]
    for prefix in prefixes:
        if not any(row.name.startswith(prefix) for row in rows):
            names = ", ".join(row.name for row in rows)
            raise InputError(f"--rows: no row starts with {prefix!r}; the rows are {names}")
    return [row for row in rows if row.name.startswith(tuple(prefixes))]


def run_row(row: Row) -> dict[str, Any]:
    """Time and print every side. One whose package or data is missing is left out, with why."""
    print(f"\n{row.name}: {row.description}", flush=True)
    timings: dict[Side, Timing] = {}
    for side in (row.ours, *row.peers):
        try:
            timings[side] = measure(side)
        except (ModuleNotFoundError, InputError) as error:
            print(f"  {side.name:<26}not run: {error}", flush=True)
            if side is row.ours:
                break
        else:
            print(f"  {side.name:<26}{_describe(timings[side], row.unit)}", flush=True)
    record: dict[str, Any] = {"row": row.name, "unit": row.unit, "target": row.target}
    record["sides"] = {side.name: timing._asdict() for side, timing in timings.items()}
    if peers := [timings[side].seconds for side in row.peers if side in timings]:
        record["ratio"] = min(peers) / timings[row.ours].seconds
        target = f" (target {row.target:,g}×)" if row.target else ""
        print(f"  pgvi is {record['ratio']:,.1f}× as fast as the fastest peer{target}", flush=True)
    return record


def _describe(timing: Timing, unit: str) -> str:
    parts = [
        f"{_duration(timing.seconds):>9} per {unit}",
        f"first call {_duration(timing.first_seconds)}",
        *([f"JAX compiling {_duration(timing.compile_seconds)}"] if timing.compile_seconds else []),
        f"peak {timing.peak_bytes / _MEBIBYTE:,.0f} MiB "
        f"({(timing.peak_bytes - timing.input_bytes) / _MEBIBYTE:+,.0f} over set-up)",
        *(f"{name} {value:.4g}" for name, value in timing.figures.items()),
    ]
    return ", ".join(parts)


def _duration(seconds: float) -> str:
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
    size, name = next((unit for unit in units if seconds >= unit[0]), units[-1])
    return f"{seconds / size:.3g} {name}"


def main() -> None:
    rows = select(all_rows(), flags.FLAGS.rows)
    folder = Path(flags.FLAGS.output_dir)
    check_output_folder(folder)
    records = []
    for row in rows:
        records.append(run_row(row))
        with written_whole(folder / "bench.json") as path:
            path.write_text(json.dumps(records, indent=1), encoding="utf-8")


if __name__ == "__main__":
    flags.DEFINE_list("rows", [], "Rows to run, by the start of their names, or `all`.")
    flags.DEFINE_string("output_dir", "results", "Where bench.json goes.")
    run_with_flags(main, "experiments.bench")
