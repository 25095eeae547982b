"""Writing so that a crash, Ctrl-C or a full disk loses nothing that the user had."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from pgvi.errors import InputError

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def written_whole(path: PathLike) -> Iterator[Path]:
    """Yield a place to write to, which takes the place of `path` only if the block ends well.

    The place has the name of `path`, so a writer may choose its format by the suffix.
    """
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".pgvi-partial-", dir=target.parent) as folder:
        partial = Path(folder) / target.name
        try:
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        except OSError as error:
            if error.errno and (error.filename is None or folder in str(error.filename)):
                error.filename = os.fspath(path)
            raise
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)


def check_output_folder(folder: PathLike) -> Path:
    """Refuse, before any work is done, a folder that can be neither written to nor created."""
    folder = Path(folder)
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot write in {folder}: {nearest} is a file, not a folder")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}") from error
    return folder


def check_output(path: PathLike, *, keep: Iterable[PathLike] = ()) -> Path:
    """Refuse, before any work is done, a file that cannot be written or is one of `keep`."""
    path = Path(path)
    if path.exists():
        if not path.is_file():
            raise InputError(f"cannot write {path}: it is a folder or a device; name a file")
        if any(Path(other).exists() and path.samefile(other) for other in keep):
            raise InputError(f"cannot write {path}: it is an input; choose another name")
        if not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
    check_output_folder(path.resolve().parent if path.is_symlink() else path.parent)
    return path
