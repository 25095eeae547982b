"""Train the tiny models that every later release must open, and record what they predict.

Run `python tests/saved/make_saved_models.py` once for a new format. Never replace a released one.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import pgvi
from pgvi import checkpoint


def make(folder):
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)

    table = pd.DataFrame(random.normal(size=(60, 2)) * [1e-3, 1e3], columns=["small", "large"])
    tags = pd.DataFrame((table.to_numpy() > 0) | (random.random((60, 2)) < 0.1))
    table["site"] = random.choice(["Bern", "Zürich"], 60)
    model = pgvi.PartialMultiLabelClassifier(random_state=0)
    keep(folder / "tags", model.fit(table, tags.set_axis(["cat", "dog"], axis=1)), table)

    states = np.repeat(["rest", "walk"] * 2, 20)
    steps = pd.DataFrame({"speed": random.normal(0, 0.5, 80) + (states == "walk")})
    known = np.where(np.arange(80) % 5 == 2, states, "")
    keep(folder / "steps", pgvi.SequenceLabeler(random_state=0).fit(steps, known), steps)
    keep(
        folder / "steps-dmtmc",
        pgvi.SequenceLabeler("dmtmc", random_state=0).fit(steps, known),
        steps,
    )

    classes = np.tile(np.repeat([2, 7], 6), (10, 1))
    image = random.normal(classes, 2.0)
    known = np.where(random.random(classes.shape) < 0.2, classes, -1)
    keep(folder / "pixels", pgvi.ImageSegmenter(random_state=0).fit(image, known), image)


def keep(stem, model, x):
    model.save(stem.with_suffix(".pgvi"))
    given = x.to_dict("list") if isinstance(x, pd.DataFrame) else x.tolist()
    expected = {
        "x": given,
        "classes": model.classes_.tolist(),
        "probabilities": model.predict_proba(x).astype(float).round(4).tolist(),
    }
    stem.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    make(Path(__file__).parent / f"format{checkpoint.FORMAT}")
