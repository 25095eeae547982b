"""Checkpoints from which killed training goes on."""

import contextlib
import contextvars
import hashlib
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from pgvi import checkpoint, devices
from pgvi.data.output import PathLike, check_output_folder


class _Place(NamedTuple):
    folder: Path
    seconds: float


_place: contextvars.ContextVar[_Place | None] = contextvars.ContextVar("place", default=None)


@contextlib.contextmanager
def resumable(folder: PathLike, every_seconds: float = 30) -> Iterator[None]:
    """Within this block training keeps checkpoints in `folder`, and goes on from any it finds.

    The result is that of an unbroken run. A checkpoint is used only by the same problem, data,
    seed and settings; after a change to a model's code, empty the folder. Several processes must
    all see the same folder.
    """
    check_output_folder(Path(folder))
    token = _place.set(_Place(Path(folder).resolve(), every_seconds))
    try:
        yield
    finally:
        _place.reset(token)


def fingerprint(*parts: Any) -> str:
    """A digest of pytrees of arrays and of other values, the same in every process."""
    leaves, structure = jax.tree.flatten(parts)
    digest = hashlib.sha256(str(structure).encode())
    for leaf in leaves:
        if isinstance(leaf, np.ndarray | jax.Array):
            digest.update(f"{leaf.dtype}{leaf.shape}".encode())
            digest.update(np.ascontiguousarray(leaf).view(np.uint8).data)
        else:
            digest.update(re.sub(r" at 0x\w+", "", repr(leaf)).encode())
    return digest.hexdigest()[:32]


class Checkpoints:
    """The checkpoints of one sweep. Outside `resumable` it finds none and keeps none."""

    def __init__(self, *identity: Any) -> None:
        self._place, self._mesh = _place.get(), devices.current_mesh()
        self._identity = self._place and fingerprint(*identity)
        self._started = time.monotonic()
        self._saved_at: dict[Path, float] = {}

    def path(self, *runs: Any) -> Path | None:
        """The file for the group of runs that `runs` describes."""
        if self._place is None:
            return None
        return self._place.folder / f"{fingerprint(self._identity, *runs)}.checkpoint"

    def load(self, path: Path | None, like: Any) -> Any:
        """The state in `path`, on the host, or None."""
        return checkpoint.load(path, like)[0] if path and path.exists() else None

    def save(self, path: Path | None, state: Any, finished: bool) -> None:
        """Write `state` if it is `finished`, or if it is time to."""
        if path is None or self._place is None:
            return
        waited = time.monotonic() - self._saved_at.get(path, self._started)
        due = finished or waited >= self._place.seconds
        shared = self._mesh is not None and jax.process_count() > 1
        # Fetching needs every process, so all follow the first one's clock.
        if multihost_utils.broadcast_one_to_all(due) if shared else due:
            state = devices.fetch(state)
            if not shared or jax.process_index() == 0:
                checkpoint.save(path, state)
            self._saved_at[path] = time.monotonic()
