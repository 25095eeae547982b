"""What all readers share: the limits on size, and errors that name the file."""

import contextlib
import locale
import warnings
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from pgvi.errors import InputError

MAX_CELLS = 2_000_000_000  # of a table or a dense matrix
MAX_SIDE = 100_000_000  # rows or columns of a sparse matrix
MAX_COLUMNS = 100_000  # of a table
MAX_TAGS = 20_000
MAX_PIXELS = 8192 * 8192


def check_size(place: object, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"{place}: {count:,} {unit} are more than the limit of {limit:,}")


@contextlib.contextmanager
def about(place: object) -> Iterator[None]:
    """Put `place` before the message of an `InputError` that does not name it yet."""
    try:
        yield
    except InputError as error:
        if str(error).startswith((str(place), "cannot write")):
            raise
        raise InputError(f"{place}: {error}") from error


@contextlib.contextmanager
def decoding(path: Path, kind: str) -> Iterator[None]:
    """Report whatever a format's library raises on a damaged file as the file's fault."""
    with path.open("rb") as file:
        if not file.read(1):
            raise InputError(f"{path}: the file is empty")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles, objects and tags that we never use
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:120]
        raise InputError(f"{path}: cannot be read as {kind} ({cause})") from error


def read_text(path: Path) -> tuple[str, str]:
    """The text of a file, and an encoding in which to write it back."""
    # Among all code pages, a table's few letters are too little to go on; valid UTF-8 is UTF-8.
    likely = ["utf_8", "utf_16", locale.getencoding(), "cp1252"]
    readings = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=likely, threshold=1)
    found = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if found is None:
        raise InputError(f"{path}: this is not text in a known encoding; save it as UTF-8")
    encoding = "utf_8" if found.encoding == "ascii" else found.encoding
    return str(found), "utf_8_sig" if found.bom and encoding == "utf_8" else encoding
