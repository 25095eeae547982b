import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("pgvi", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("pgvi")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets; a test that asks for it is skipped where there is none."""
    folder = os.environ.get("PGVI_DATA")
    if not folder or not (Path(folder) / "multilabel").is_dir():
        pytest.skip("PGVI_DATA does not name the data folder")
    return Path(folder).resolve()
