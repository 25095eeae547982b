"""Models saved in every format so far still open, and predict what they did."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pgvi
from pgvi import checkpoint
from pgvi.estimators.saving import KINDS

FOLDER = Path(__file__).parent
MODELS = sorted(FOLDER.glob("format*/*.pgvi"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_kept_model_predicts_what_it_did(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    x = pd.DataFrame(expected["x"]) if isinstance(expected["x"], dict) else np.array(expected["x"])
    model = pgvi.load(path)
    assert model.classes_.tolist() == expected["classes"]
    np.testing.assert_allclose(model.predict_proba(x), expected["probabilities"], atol=0.01)
    assert model.label_distributions_.shape == np.shape(expected["probabilities"])
    assert len(model.suggest(3)) == 3


def test_each_kind_is_kept_in_the_current_format():
    kinds = set()
    for path in FOLDER.glob(f"format{checkpoint.FORMAT}/*.pgvi"):
        with zipfile.ZipFile(path) as archive:
            kinds.add(json.loads(archive.read("pgvi.json"))["metadata"]["kind"])
    assert kinds == set(KINDS)
