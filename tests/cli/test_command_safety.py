import os
import signal
from pathlib import Path

import pytest

import pgvi

LABEL = "label walk.csv --labels=state"


@pytest.fixture
def no_training(monkeypatch):
    for name in ("PartialMultiLabelClassifier", "SequenceLabeler", "ImageSegmenter"):
        monkeypatch.setattr(getattr(pgvi, name), "fit", lambda *_, **__: pytest.fail("it trained"))


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "required: COMMAND"),
        ("clean pets.csv", 2, "required: --output"),
        ("clean pets.csv --output=o.csv --noise=some", 2, "--noise"),
        ("clean pets.csv --output=o.csv --seed=-1", 2, "--seed"),
        ("clean pets.csv --output=o.csv --tags_per_row=nan", 2, "--tags_per_row"),
        ("clean pets.csv --output=o.csv --save=o.csv", 2, "the same file"),
        ("clean absent.csv --output=o.csv", 1, "absent.csv: No such file"),
        ("clean pets.csv --output=./pets.csv", 1, "it is an input"),
        ("clean pets.csv --output=o.csv --labels=tgs", 1, "pets.csv: no column named 'tgs'"),
        ("clean pets.csv --output=o.csv --trusted=walk.csv", 1, "walk.csv: no column named 'row'"),
        ("clean pets.csv --output=o.json", 1, "o.json: a table must be"),
        ("clean disc.png --output=o.csv", 1, "disc.png: a table must be"),
        (f"{LABEL} --output=.", 1, "it is a folder"),
        (f"{LABEL} --output=o.csv --save=pets.csv/model", 1, "pets.csv is a file, not a folder"),
        (f"{LABEL} --output=o.csv --plot=o.gif", 1, "must end in .png"),
        (f"{LABEL} --output=o.csv --ignore=time:ay", 1, "no column is left"),
        ("segment disc.png scribbles.png --output=o.jpg", 1, "must end in .png"),
        ("segment disc.png scribbles.png --output=scribbles.png", 1, "it is an input"),
        ("segment walk.csv scribbles.png --output=o.png", 1, "walk.csv: cannot be read as an"),
        ("predict walk.csv walk.csv --output=o.csv", 1, "walk.csv is damaged, or was not saved"),
    ],
)
def test_a_mistake_gives_one_line_before_training(desk, no_training, line, status, message):
    assert message in desk.fail(line, status)


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs a folder closed even to root")
def test_a_folder_that_cannot_be_written_is_found_before_training(desk, no_training):
    assert "cannot write in /proc" in desk.fail(f"{LABEL} --output=/proc/new/o.csv")


def test_ctrl_c_while_saving_keeps_the_earlier_output(desk, monkeypatch):
    Path("mine.csv").write_text("mine")
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGINT))
    assert desk.fail(f"{LABEL} --output=mine.csv", 130) == "pgvi: interrupted\n"


def test_a_run_from_checkpoints_gives_the_same_result(desk, tmp_path):
    desk.first_run("clean")
    for _ in range(2):
        desk.run(f"clean pets.csv --output=out.csv --checkpoint={tmp_path}")
        assert Path("out.csv").read_text() == Path("suspects.csv").read_text()
    assert list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["mine.csv", "mine.xlsx", "mine.parquet", "mine.pgvi"])
def test_a_full_disk_keeps_the_earlier_output(desk, name):
    resource = pytest.importorskip("resource")
    desk.first_run("label")
    line = f"{LABEL} --output={name}"
    room = 2000
    if name == "mine.pgvi":
        line, room = f"{LABEL} --output=filled.csv --save={name}", Path("filled.csv").stat().st_size
    Path(name).write_text("mine")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        error = desk.fail(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert name in error and "too large" in error
