"""Joining the other processes that a launcher started, for `--spread`."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from typing import Any

from pgvi.errors import InputError

_ADDRESS = "JAX_COORDINATOR_ADDRESS"
# The variables with the number of processes, this one's rank, and its rank on its own machine.
_LAUNCHERS = (
    ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID", ""),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"),
)


@contextlib.contextmanager
def joined_if(wanted: bool) -> Iterator[None]:
    """Connect to the processes that the environment describes, if any; only the first prints."""
    if wanted and (settings := described()):
        import jax

        jax.distributed.initialize(**settings)
    with contextlib.nullcontext() if leads() else contextlib.redirect_stdout(io.StringIO()):
        yield


def leads() -> bool:
    """Whether this is the process that writes the outputs: the only one, or a cluster's first."""
    jax = sys.modules.get("jax")
    return not (jax and jax.distributed.is_initialized() and jax.process_index())


def described() -> dict[str, Any]:
    """The arguments of `jax.distributed.initialize`; none where this process is alone."""
    launcher = next((names for names in _LAUNCHERS if names[0] in os.environ), None)
    if launcher is None and _ADDRESS not in os.environ:
        return {}
    count, rank, local_rank = launcher or _LAUNCHERS[0]
    if _number(count) == 1:
        return {}
    if _number(rank) >= _number(count):
        raise InputError(f"--spread: {rank} counts from 0, and must be less than {count}")
    settings: dict[str, Any] = {"num_processes": _number(count), "process_id": _number(rank)}
    if local_rank and "JAX_LOCAL_DEVICE_IDS" not in os.environ:
        settings["local_device_ids"] = _number(local_rank)  # one GPU for each process
    if ":" in (address := os.environ.get(_ADDRESS, "")):
        settings["cluster_detection_method"] = "deactivate"
    elif "SLURMD_NODENAME" in os.environ and not address:
        port = os.environ.get("JAX_COORDINATOR_PORT") or 61440 + _number("SLURM_JOB_ID") % 4096
        address = f"{os.environ['SLURMD_NODENAME']}:{port}"  # in the first process, JAX's choice
        settings["cluster_detection_method"] = "slurm"
    else:
        raise InputError(f"--spread: set {_ADDRESS} to the first process's HOST:PORT")
    # Left to itself, the first process listens on every interface.
    bind = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", address)
    return settings | {"coordinator_bind_address": bind}


def _number(variable: str) -> int:
    if not os.environ.get(variable, "").isdecimal():
        raise InputError(f"--spread: on a cluster, {variable} must be a whole number")
    return int(os.environ[variable])
