"""Each baseline from its task to its scores, on labels that a linear rule decides."""

import numpy as np
import pytest

from experiments.multilabel.evaluation import evaluate
from experiments.multilabel.methods import METHODS
from experiments.multilabel.settings import Setting, make_split
from pgvi.data.named import MultiLabelData

FALSE_TAGS, MISSING_TAGS = Setting("uniform", 100), Setting("missing", 40)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    labels = np.eye(5, dtype="i1")[rng.integers(5, size=600)]
    features = labels @ rng.normal(size=(5, 12)) + 0.6 * rng.normal(size=(600, 12))
    return MultiLabelData(features.astype("f4"), labels, None, "")


@pytest.mark.parametrize(
    "name, setting",
    [
        *((name, FALSE_TAGS) for name in ("fpml", "parvls", "pml-ni", "pml-md", "cleanlab")),
        ("upml-rl", MISSING_TAGS),
        ("upml-hl", FALSE_TAGS),
        ("role", MISSING_TAGS),
        ("verified-only", Setting("uniform", 400, verified=60)),
    ],
)
def test_a_baseline_learns_to_rank(data, name, setting):
    if name == "cleanlab":
        pytest.importorskip("cleanlab")
    record = evaluate(METHODS[name], make_split(data, setting, seed=0, repeat=0))
    assert record["metrics"]["average_precision"] > 0.9  # chance is 0.46
    # PML-MD weights its loss afresh at each step, so its values cannot be compared.
    if name != "pml-md" and (losses := record["curves"].get("loss")):
        assert losses[-1] < losses[0]
