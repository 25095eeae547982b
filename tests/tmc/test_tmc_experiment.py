import json
import subprocess
import sys

import numpy as np
import pytest

from experiments.labelling import peers, rules
from experiments.labelling.methods import METHODS
from experiments.labelling.protocol import Task, error_rate
from experiments.labelling.settings import Setting, make_task
from experiments.labelling.ways import RUN_LENGTH, WAYS
from pgvi.data.named import load_shape
from pgvi.errors import InputError


def test_the_command_labels_its_own_shape_and_draws_it(tmp_path):
    flags = ["--methods=hmc,nearest", "--hidden=90", "--noise=multiplicative"]
    command = [sys.executable, "-m", "experiments.tmc", *flags, f"--output_dir={tmp_path}"]
    subprocess.run(command, check=True)
    records = json.loads((tmp_path / "results.json").read_text())
    errors = {record["method"]: record["metrics"]["error_rate"] for record in records}
    assert errors.keys() == {"hmc", "nearest"}
    assert all(0 < error < 0.07 for error in errors.values())
    assert (tmp_path / "flower_90_hidden_multiplicative.png").stat().st_size > 10_000


@pytest.mark.parametrize(("method", "published"), [("vsl", 0.1564), ("dmtmc", 0.0193)])
def test_the_cattle_is_labelled_better_than_in_the_paper(method, published, data_dir):
    task, truths = make_task("cattle", Setting(40), 0, 0)
    assert error_rate(METHODS[method](task), truths, task.known) < published


def test_only_hidden_places_with_a_true_label_are_scored():
    answers, truths, known = np.array([[1, 1, 1, 0, 0], [0, 0, -1, 0, 0], [0, -1, -1, -1, -1]])
    assert error_rate([answers], [truths], [known]) == pytest.approx(1 / 3)


@pytest.mark.parametrize("rule", [rules.nearest, rules.random_walker])
def test_the_rules_keep_class_numbers_and_survive_a_sequence_without_labels(rule):
    if rule is rules.random_walker:
        pytest.importorskip("skimage")
    known = [np.array([3, -1, -1, -1, -1, 1, 1]), np.full(2, -1)]
    signals = [np.linspace(0, 1, len(labels))[:, None] for labels in known]
    answers = rule(Task(signals, known, classes=4))
    assert [answer.tolist() for answer in answers] == [[3, 3, 3, 1, 1, 1, 1], [1, 1]]


def test_masks_are_the_authors_where_they_have_one_and_seeded_elsewhere(data_dir):
    def known(hidden, repeat):
        return make_task("camel", Setting(hidden), 0, repeat)[0].known[0]

    assert np.array_equal(known(60.0, 3), load_shape("camel").known[60])
    assert np.mean(known(75, 0) < 0) == pytest.approx(0.75, abs=0.01)
    assert np.array_equal(known(75, 0), known(75, 0))
    assert not np.array_equal(known(75, 0), known(75, 1))


@pytest.mark.parametrize(
    ("hidden", "message"),
    [(1e-9, "hides no label"), (99.9999, "shows no label"), (100, "below 100")],
)
def test_a_share_that_leaves_nothing_to_do_is_refused(hidden, message):
    with pytest.raises(InputError, match=message):
        make_task("flower", Setting(hidden, noise="multiplicative"), 0, 0)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("shape", [(30_000,), (150, 200)])
def test_each_way_shows_about_its_share(way, shape):
    shown = WAYS[way](np.ones(shape, bool), 0.1, np.random.default_rng(0))
    assert shown.mean() == pytest.approx(0.1, abs=0.01)
    if way == "spans":
        assert np.count_nonzero(np.diff(shown.ravel())) <= 2 * shown.sum() / RUN_LENGTH


@pytest.mark.parametrize("peer", [peers.forest, peers.pomegranate])
def test_the_peers_label_images_of_two_sizes_with_a_class_missing(peer):
    if peer is peers.pomegranate:
        pytest.importorskip("pomegranate")
    rng = np.random.default_rng(0)
    truths = [np.tile(2 * (np.arange(width) > 4), (6, 1)) for width in (9, 12)]
    signals = [np.float32(rng.normal(truth, 0.2))[..., None] for truth in truths]
    known = [np.where(rng.random(truth.shape) < 0.3, truth, -1) for truth in truths]
    assert error_rate(peer(Task(signals, known, classes=3)), truths, known) < 0.05
