"""Arrays on disk: an orbax checkpoint and a JSON description, together in one zip file.

One file can be replaced in a single step, and zip's checksums show any damage. Arrays are stored
from the host, so a file is the same whatever devices made it. Nothing is pickled.
"""

import json
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from pgvi.data.output import PathLike, written_whole
from pgvi.errors import InputError

FORMAT = 1
_DESCRIPTION = "pgvi.json"
_ARRAYS = "arrays"


def save(path: PathLike, tree: Any, metadata: Any = None) -> None:
    """Write a pytree of arrays or keys, with JSON-able `metadata`, whole or not at all.

    The calling process writes alone: with several processes, call it on one.
    """
    leaves = [jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(tree)]
    write_arrays(path, [np.asarray(leaf) for leaf in leaves], metadata)


def load(path: PathLike, like: Any) -> tuple[Any, Any]:
    """The pytree that `save` wrote, in the structure of `like`, and its metadata.

    `like` may hold arrays or their `jax.eval_shape`. Leaves come back as NumPy arrays or keys.
    """
    arrays, metadata = read_arrays(path)
    templates, structure = jax.tree.flatten(like)
    if len(arrays) == len(templates):
        leaves = [
            jax.random.wrap_key_data(jax.device_put(array)) if _is_key(template) else array
            for array, template in zip(arrays, templates, strict=True)
        ]
        if list(map(np.shape, leaves)) == list(map(np.shape, templates)):
            return jax.tree.unflatten(structure, leaves), metadata
    raise InputError(f"{path} was saved by a model of another shape")


def write_arrays(path: PathLike, arrays: Sequence[np.ndarray], metadata: Any) -> None:
    description = {
        "format": FORMAT,
        "arrays": [[array.dtype.name, array.shape] for array in arrays],
        "metadata": metadata,
    }
    # orbax cannot store an array of size zero; the description is enough to rebuild one.
    stored = {str(index): array for index, array in enumerate(arrays) if array.size}
    with written_whole(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        if stored:
            folder = Path(tempfile.mkdtemp(dir=partial.parent))
            with tempfile.TemporaryFile(dir=folder) as room:  # orbax meets a full disk noisily
                room.write(bytes(sum(array.nbytes + 4096 for array in arrays) + 65536))
            with _checkpointer() as checkpointer:
                checkpointer.save(folder / _ARRAYS, stored)
            (folder / _ARRAYS / "commit_success.txt").write_text("")  # it names the user's folder
            for file in sorted(folder.rglob("*")):
                archive.write(file, file.relative_to(folder))
        archive.writestr(_DESCRIPTION, json.dumps(description | {"entries": archive.namelist()}))


def read_arrays(path: PathLike) -> tuple[list[np.ndarray], Any]:
    """The arrays and metadata that `write_arrays` wrote."""
    with Path(path).open("rb") as file, tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > 100 * file.seek(0, 2):
                    raise ValueError("it unpacks to far more than its size")
                description = json.loads(archive.read(_DESCRIPTION))
                if description["format"] > FORMAT:
                    raise InputError(
                        f"{path} was saved by a newer pgvi (format {description['format']}; "
                        f"this one reads up to {FORMAT}): upgrade pgvi"
                    )
                archive.extractall(folder, description["entries"])  # none may be missing
            arrays = [np.empty(shape, dtype) for dtype, shape in description["arrays"]]
            if wanted := {str(index): array for index, array in enumerate(arrays) if array.size}:
                with _checkpointer() as checkpointer:
                    stored = checkpointer.restore(Path(folder) / _ARRAYS, wanted)
                arrays = [np.asarray(stored.get(str(i), empty)) for i, empty in enumerate(arrays)]
            return arrays, description["metadata"]
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{path} is damaged, or was not saved by pgvi") from error


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, FileNotFoundError),
    *(LookupError, RuntimeError, TypeError, ValueError),
)


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _checkpointer() -> Any:
    """One that waits for no other process, as orbax's `v1.save` always does."""
    import orbax.checkpoint as orbax  # slow, and most runs save nothing

    rank = jax.process_index()
    alone = orbax.options.MultiprocessingOptions(primary_host=rank, active_processes={rank})
    handler = orbax.StandardCheckpointHandler(multiprocessing_options=alone)
    return orbax.Checkpointer(handler, multiprocessing_options=alone)
