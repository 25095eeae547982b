"""Compile a whole loop of tiny steps as one native function on a CPU.

XLA otherwise dispatches each operation of each step, which costs more than the arithmetic. The
attributes used here are those that it puts on the smallest loops itself, and change no result.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

# The attributes are XLA's own, so releases that CI has not seen take the ordinary path.
_FIRST_RELEASE, _FIRST_UNTESTED_RELEASE = (0, 10), (0, 13)
# XLA splits a large operation between threads, and fails to compile a kernel that ends in one.
# A kernel that ends in a loop is safe at any size.
LARGEST_RESULT_BYTES = 1 << 17


def available() -> bool:
    """Whether `as_kernel` may be used. A kernel cannot hold the collectives of several devices."""
    tested = _FIRST_RELEASE <= jax.__version_info__ < _FIRST_UNTESTED_RELEASE
    return tested and jax.default_backend() == "cpu" and jax.device_count() == 1


def as_kernel(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` in one kernel. It may hold no matrix product, sort or scatter."""
    results = jax.jit(function)(*arguments)
    return set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")
