import functools
import importlib

import numpy as np
import pytest

from experiments import bench
from experiments.benchmarks.harness import Row, Side
from pgvi.errors import InputError

# Sides run in a new process, so their set-up must be importable there.
WORKING = functools.partial(functools.partial, dict, answer=42)
ABSENT = functools.partial(importlib.import_module, "a_peer_that_is_not_installed")


def test_a_row_reports_each_side_and_leaves_out_a_missing_peer(capsys):
    peers = Side("absent", ABSENT), Side("peer", WORKING, units=2)
    record = bench.run_row(Row("example", "nothing much", Side("pgvi", WORKING), peers))
    ours, peer = record["sides"].values()
    assert ours["figures"] == {"answer": 42}
    np.testing.assert_allclose(record["ratio"], peer["seconds"] / ours["seconds"])
    assert "not run: No module named 'a_peer_that_is_not_installed'" in capsys.readouterr().out


def test_rows_are_chosen_by_the_start_of_their_names():
    rows = bench.all_rows()
    assert rows[0].name == "pard-step-corel5k"
    assert len({row.name for row in rows}) == len(rows)
    assert not any(row.large for row in bench.select(rows, []))
    assert bench.select(rows, ["all"]) == rows
    assert len(bench.select(rows, ["pard-step"])) == 2
    with pytest.raises(InputError, match="no row starts with 'nope'"):
        bench.select(rows, ["nope"])
