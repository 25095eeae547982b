"""Finding a public file: under $PGVI_DATA, else in the user's cache, else by download."""

import hashlib
import os
import sys
from pathlib import Path

import platformdirs

from pgvi.data.output import written_whole
from pgvi.data.sources import SOURCES
from pgvi.errors import InputError


def fetch(name: str) -> Path:
    """The path of a file named in `SOURCES`, such as "multilabel/corel5k.mat".

    A file under $PGVI_DATA is the user's own and is taken as it is. Any other must match its hash.
    """
    url, digest = SOURCES[name]
    own = os.environ.get("PGVI_DATA")
    if own and (Path(own) / name).is_file():
        return Path(own) / name
    cached = platformdirs.user_cache_path("pgvi") / "data" / name
    if cached.is_file() and _matches(cached, digest):
        return cached

    import pooch

    advice = f"get {url} and save it as {Path(own) / name if own else cached}"
    cached.unlink(missing_ok=True)
    with written_whole(cached) as partial:
        try:
            pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=30)(url, partial, None)
        except OSError as error:
            cause = error.strerror or type(error).__name__
            raise InputError(f"could not download {name} ({cause}): {advice}") from error
        if not _matches(partial, digest):
            raise InputError(f"the download of {name} has the wrong hash: try again, or {advice}")
    return cached


def _matches(path: Path, digest: str) -> bool:
    kind, expected = digest.split(":")
    content = path.read_bytes()
    if kind == "blob":
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == expected
    return hashlib.sha256(content).hexdigest() == expected
