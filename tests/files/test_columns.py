import json

import numpy as np
import pandas as pd
import pytest

from pgvi.errors import InputError
from pgvi.estimators.columns import encode_columns, plan_columns

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "counter": np.arange(5, 25),
        "photo_id": RANDOM.permutation(20) * 7 + 10**18,
        "file": [f"img{n}.png" for n in range(20)],
        "day": ["31.01.2024", "1 Feb 2024"] * 10,
        "when": pd.date_range("2024-01-01", periods=20),
        "Time (s)": np.tile(np.arange(10) / 50, 2).cumsum(),
        "note": [f"seen {n} times" for n in range(20)],
        "remark": ["fell over", *[""] * 19],
        "unit": "kg",
        "tiny": RANDOM.normal(size=20) * 1e-6,
        "count": pd.array([3, None, 1, 8] * 5),
        "site": ["north", "South", None, " south"] * 5,
    }
)


def test_each_column_gets_its_use():
    assert [entry["use"] for entry in plan_columns(FRAME)] == [
        *("id", "id", "id", "date", "date", "date", "text", "text", "constant"),
        *("number", "number", "category"),
    ]


def test_columns_are_matched_by_name_through_json():
    plan = json.loads(json.dumps(plan_columns(FRAME)))
    new = pd.DataFrame({"Site": ["SOUTH", "east"], "other": 1, "count": [None, 2], "tiny": 0.5})
    np.testing.assert_array_equal(encode_columns(new, plan), [[0.5, np.nan, 0, 1], [0.5, 2, 0, 0]])


def test_missing_columns_and_bad_cells_are_named():
    plan = plan_columns(FRAME)
    with pytest.raises(InputError, match="no column named 'tiny', 'site'"):
        encode_columns(FRAME.drop(columns=["tiny", "site"]), plan)
    for cell in ("heavy", np.inf, 1e39):
        with pytest.raises(InputError, match="column 'tiny', row 19"):
            encode_columns(FRAME.assign(tiny=[0.0] * 19 + [cell]), plan)


def test_a_flat_signal_is_used_if_there_is_no_other():
    assert plan_columns(pd.DataFrame({"x": np.ones(20)})) == [{"name": "x", "use": "number"}]
    with pytest.raises(InputError, match="identifiers: 'file'"):
        plan_columns(FRAME[["file"]])
