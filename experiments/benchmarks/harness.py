"""Time pgvi and its peers on the same work, one after the other, each in a fresh process."""

import dataclasses
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

# Prepares the input, untimed, and returns the work. It must be a module-level function or a
# partial of one. The work waits for its result, and may return a dict of figures to report.
Setup = Callable[[], Callable[[], Any]]


@dataclasses.dataclass(frozen=True)
class Side:
    """One contender. Each call of its work does `units` of the row's unit."""

    name: str
    setup: Setup
    units: float = 1
    repeats: int = 5  # calls after the first; 0 where only a cold start matters


@dataclasses.dataclass(frozen=True)
class Row:
    """One comparison. `target` is how many times faster than the fastest peer pgvi should be."""

    name: str
    description: str
    ours: Side
    peers: tuple[Side, ...] = ()
    unit: str = "call"
    target: float | None = None
    large: bool = False  # minutes long, so it runs only when named


class Timing(NamedTuple):
    """`seconds` is the median per unit once warm; `first_seconds` is the whole first call."""

    seconds: float
    first_seconds: float
    compile_seconds: float
    peak_bytes: int
    input_bytes: int
    figures: dict[str, float]


def measure(side: Side) -> Timing:
    """Time `side` in a new process, so that it starts cold and its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure_here, side).result()


def _measure_here(side: Side) -> Timing:
    work = side.setup()
    input_bytes = _peak_bytes()
    compile_seconds = _watch_compilation()
    durations = []
    for _ in range(1 + side.repeats):
        started = time.perf_counter()
        result = work()
        durations.append(time.perf_counter() - started)
    seconds = statistics.median(durations[1:] or durations) / side.units
    figures = result if isinstance(result, Mapping) else {}
    numbers = {name: float(value) for name, value in figures.items()}
    return Timing(seconds, durations[0], compile_seconds(), _peak_bytes(), input_bytes, numbers)


def _watch_compilation() -> Callable[[], float]:
    """A reader of the time that JAX spends tracing, lowering and compiling from now on."""
    spans: list[tuple[float, float]] = []

    def record(event: str, start: float, end: float, **_: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start, end))

    def total() -> float:
        # Traces nest, so overlapping spans count once.
        seconds = reached = 0.0
        for start, end in sorted(spans):
            seconds += max(0.0, end - max(start, reached))
            reached = max(reached, end)
        return seconds

    if jax := sys.modules.get("jax"):
        from jax.experimental.compilation_cache import compilation_cache

        jax.config.update("jax_enable_compilation_cache", False)
        compilation_cache.reset_cache()  # the set-up may have opened it
        jax.monitoring.register_event_time_span_listener(record)
    return total


def _peak_bytes() -> int:
    """The most that this process, or any command that it ran, has held."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if sys.platform != "linux":
        return max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, children)
    # On Linux ru_maxrss is in KiB, and starts at the parent's peak.
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return max(int(status.split("VmHWM:")[1].split()[0]), children) * 1024
