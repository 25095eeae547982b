import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests and the commands they start share compiled code, and leave the user's own cache alone.
_COMPILED = Path(__file__).parents[1] / ".pytest_cache" / "compiled"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_COMPILED))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
os.environ.setdefault("MPLBACKEND", "Agg")
if os.environ.get("PGVI_DATA"):
    os.environ["PGVI_DATA"] = str(Path(os.environ["PGVI_DATA"]).resolve())  # tests change folder

settings.register_profile("pgvi", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("pgvi")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets; a test that asks for it is skipped where there is none."""
    folder = os.environ.get("PGVI_DATA")
    if not folder or not (Path(folder) / "multilabel").is_dir():
        pytest.skip("PGVI_DATA does not name the data folder")
    return Path(folder)
