"""Runs a comparison and saves each run as it ends: it resumes, and processes can share a folder."""

import hashlib
import json
import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any

import pgvi
from pgvi.cli.cluster import leads
from pgvi.data.output import written_whole
from pgvi.errors import DivergenceError, InputError

# The fields of a Run, then "seconds", "metrics" and whatever else the experiment reports.
Record = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """Everything that decides a result: two runs that differ in any field never share a file."""

    dataset: str
    setting: str  # as the tables show it, such as "γ=100"
    method: str
    repeat: int
    # What a whole comparison has in common, such as the seed. A report never mixes two.
    options: Mapping[str, Any] = field(default_factory=dict)
    revision: str = ""  # tells apart the edits of a user's own method

    def __str__(self) -> str:
        return f"{self.dataset} {self.setting} {self.method}, repeat {self.repeat}"

    def path(self, folder: Path) -> Path:
        """Where the run's record lies in an output folder."""
        digest = hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()
        words = f"{self.dataset} {self.setting} {self.method} {self.repeat}"
        readable = "_".join(re.findall(r"[A-Za-z0-9.-]+", words))[:100]
        return folder / "runs" / f"{readable}_{digest[:12]}.json"


def run_all(runs: Sequence[Run], execute: Callable[[Run], Record], folder: Path) -> list[str]:
    """Execute the runs that `folder` does not hold yet, and describe each one that failed.

    `execute` returns at least "seconds" and "metrics"; a "note" is repeated in the report.
    """
    code = _code_digest()
    finished = [record for run in runs if (record := _read(run.path(folder)))]
    if finished:
        print(f"{len(finished)} of {len(runs)} runs are already in {folder}", flush=True)
    if older := sum(record.get("code") != code for record in finished):
        print(f"pgvi's code was edited after {older} of them; delete them to rerun", flush=True)
    failed = []
    for position, run in enumerate(runs, start=1):
        path = run.path(folder)
        if _read(path) is not None:
            continue
        log = path.with_suffix(".log")
        try:
            record = asdict(run) | execute(run) | {"code": code}
            text = json.dumps(record, default=lambda array: array.tolist())
        except (Exception, SystemExit) as error:
            write_text(log, traceback.format_exc())
            failed.append(f"{run}: {_describe(error, log)}")
            print(f"[{position}/{len(runs)}] FAILED {failed[-1]}", flush=True)
            continue
        write_text(path, text)
        log.unlink(missing_ok=True)
        name, value = next(iter(record["metrics"].items()))
        summary = f"{name} {value:.4f} in {record['seconds']:.1f} s"
        print(f"[{position}/{len(runs)}] {run}: {summary}", flush=True)
    return failed


def _code_digest() -> str:
    """It is no part of a `Run`: mending one line would then throw away hours of results."""
    packages = Path(pgvi.__file__).parent, Path(__file__).parents[1]
    files = [file for package in packages for file in sorted(package.rglob("*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def write_text(path: Path, text: str) -> None:
    """Write whole or not at all: a killed run, or another process, never meets half a file."""
    if not leads():
        return
    with written_whole(path) as partial:
        partial.write_text(text, encoding="utf-8")


def collect(runs: Sequence[Run], folder: Path) -> list[Record]:
    """Gather into results.json every record in `folder` that has the options of `runs`.

    Of a method that was edited only one revision counts: that in `runs`, else the newest.
    """
    options = json.loads(json.dumps(runs[0].options))
    written = None
    # Another process may add a run, and write its own list, between our reading and our writing.
    while (records := _matching(folder, options, runs)) != written:
        write_text(folder / "results.json", json.dumps(records, indent=1) + "\n")
        written = records
    return records


def _matching(folder: Path, options: Mapping[str, Any], runs: Sequence[Run]) -> list[Record]:
    paths = sorted((folder / "runs").glob("*.json"), key=lambda path: path.stat().st_mtime)
    records = [record for record in map(_read, paths) if record and record["options"] == options]
    revisions = {record["method"]: record["revision"] for record in records}
    revisions |= {run.method: run.revision for run in runs}
    records = [record for record in records if record["revision"] == revisions[record["method"]]]
    return sorted(records, key=itemgetter("dataset", "setting", "method", "repeat"))


def _read(path: Path) -> Record | None:
    """The record at `path`; None where there is none or it is damaged, so that it is run again."""
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        return None
    return record if isinstance(record, dict) and "options" in record else None


def _describe(error: BaseException, log: Path) -> str:
    if isinstance(error, InputError | DivergenceError):
        return str(error)
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line} (traceback in {log})"
