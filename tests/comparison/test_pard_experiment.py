"""The protocol, and `python -m experiments.pard` as a user runs it."""

import json
import subprocess
import sys

import numpy as np
import pytest

from experiments.baselines.verified import on_corrected_tags
from experiments.comparison.report import Layout, Results
from experiments.multilabel.evaluation import METRICS, PAPER_METRICS, evaluate, published_values
from experiments.multilabel.figures import draw_figures
from experiments.multilabel.protocol import Fitted
from experiments.multilabel.settings import Setting, make_split
from pgvi.data.named import MultiLabelData, load_multilabel
from pgvi.errors import InputError

RNG = np.random.default_rng(0)
DATA = MultiLabelData(
    np.arange(200, dtype="f4")[:, None], (RNG.random((200, 8)) < 0.2).astype("i1"), None, ""
)
OWN_METHODS = """
import numpy as np
from experiments.multilabel.protocol import Fitted

def ridge(task):
    x = task.features
    weights = np.linalg.solve(x.T @ x + 100 * np.eye(x.shape[1]), x.T @ task.candidates)
    return Fitted(lambda rows: (rows @ weights, rows @ weights > 0.3), {"loss": [2.0, 1.0]})

def broken(task):
    return Fitted(lambda rows: (np.full((len(rows), 10), np.nan),) * 2)
"""


def run(*flags, folder):
    command = [sys.executable, "-m", "experiments.pard", *flags, f"--output_dir={folder}"]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_a_users_methods_join_and_a_diverged_one_ends_no_other(tmp_path):
    (file := tmp_path / "mine.py").write_text(OWN_METHODS)
    done = run(f"--methods={file}:broken,{file}:ridge", "--noise=50,100", folder=tmp_path)
    assert done.returncode == 1
    assert "2 of 4 runs failed" in done.stderr
    assert "training diverged" in done.stderr
    assert "Traceback" not in done.stderr
    records = json.loads((tmp_path / "results.json").read_text())
    assert {(each["method"], each["setting"]) for each in records} == {
        ("ridge", "γ=50"),
        ("ridge", "γ=100"),
    }
    for metric in PAPER_METRICS:
        assert f"{records[0]['metrics'][metric.name]:.3f}" in done.stdout
    assert records[0]["metrics"]["average_precision"] > 0.8
    for name in ("report.md", "report.tex", "time.png", "curves_digits_100.png"):
        assert (tmp_path / name).stat().st_size > 500


def test_an_unknown_data_set_gives_one_line_and_writes_nothing(tmp_path):
    done = run("--dataset=coral5k", folder=tmp_path / "out")
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert line.startswith("experiments.pard: unknown data set 'coral5k': choose from digits")
    assert not (tmp_path / "out").exists()


def test_the_three_parts_are_disjoint_and_the_same_under_every_setting():
    def rows(setting, repeat=0):
        task, _, test, _ = make_split(DATA, setting, seed=0, repeat=repeat)
        return [part.ravel().tolist() for part in (task.features, task.validation_features, test)]

    training, validation, test = parts = rows(Setting("uniform", 100))
    assert list(map(len, parts)) == [162, 20, 18]
    assert len({*training, *validation, *test}) == 200
    assert np.mean(training) == pytest.approx(0, abs=1e-5)  # scaled by the training rows alone
    assert rows(Setting("missing", 50, verified=30)) == parts
    assert rows(Setting("uniform", 100), repeat=1) != parts


def test_the_exhaustive_search_is_the_papers_with_nothing_dropped():
    tasks = [
        make_split(DATA, Setting("uniform", 100), seed=0, repeat=0, search=search).task
        for search in ("paper", "exhaustive")
    ]
    assert [(task.search, task.drop_early) for task in tasks] == [("paper", True), ("paper", False)]


def test_only_verified_rows_show_their_labels():
    plain = make_split(DATA, Setting("uniform", 100), seed=0, repeat=0).task
    task, truth, *_ = make_split(DATA, Setting("uniform", 100, 30), seed=0, repeat=0)
    np.testing.assert_array_equal(task.candidates, plain.candidates)
    np.testing.assert_array_equal(task.trusted[:30], truth[:30])
    assert np.all(task.trusted[30:] == -1)
    corrected = on_corrected_tags(lambda task: task.candidates, task)
    np.testing.assert_array_equal(corrected, [*truth[:30], *task.candidates[30:]])
    with pytest.raises(InputError, match="more than the 162 training rows"):
        make_split(DATA, Setting("uniform", 100, 163), seed=0, repeat=0)


def test_candidate_auroc_leaves_out_verified_rows():
    split = make_split(DATA, Setting("uniform", 100, 100), seed=0, repeat=0)
    chances = np.where(split.task.trusted < 0, split.training_labels, ~split.training_labels) * 1.0
    fitted = Fitted(lambda _: (split.test_labels,) * 2, label_probabilities=chances)
    metrics = evaluate(lambda _: fitted, split)["metrics"]
    assert metrics["candidate_auroc"] == metrics["tag_count_ratio"] == 1
    assert metrics["believed"] == pytest.approx(0.5, abs=0.05)


def test_the_papers_figures_are_drawn(tmp_path):
    shared = {"dataset": "set", "setting": "real", "repeat": 0, "curves": {}}
    shared |= {"training_seconds": 2.0, "test_seconds": 0.1, "options": {"search": "quick"}}
    shared |= {"metrics": {"average_precision": 0.5, "ranking_loss": 0.2}}
    shared |= {"search": [{"alpha": 1.0, "score": 0.5}, {"alpha": 5.0, "score": 0.4}]}
    records = [shared | {"method": method} for method in ("pard", "bce")]
    draw_figures(Results(records, Layout("", METRICS, "pard")), [], tmp_path)
    assert {path.stem for path in tmp_path.iterdir()} == {"ablation", "sensitivity", "time"}


def test_corel5k_is_cut_as_in_the_paper_and_has_its_published_values(data_dir):
    setting = Setting("uniform", 100)
    split = make_split(load_multilabel("corel5k"), setting, seed=0, repeat=0)
    parts = split.training_labels, split.task.validation_labels, split.test_labels
    assert np.vstack(parts).shape == (4194, 15)
    assert np.array_equal(split.task.candidates.sum(axis=1), 2 * parts[0].sum(axis=1))
    published = published_values()["corel5k", str(setting), "pard"]
    assert published == {"average_precision": 0.533, "ranking_loss": 0.223}
