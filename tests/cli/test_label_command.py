from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pgvi


def read(name, **more):
    return pd.read_csv(name, keep_default_na=False, **more)


def test_blanks_are_filled_and_all_else_is_as_it_was(desk):
    printed = desk.first_run("label")
    filled, given = read("filled.csv"), desk.walk["state"] != ""
    assert (filled["state"] == desk.true_states).mean() > 0.97
    assert filled["state"][given].tolist() == desk.walk["state"][given].tolist()
    assert (filled["confidence"][given] == 1).all()
    assert filled["confidence"].between(0.5, 1).all()
    others = ["time", "ax", "ay"]
    assert read("filled.csv", dtype=str)[others].equals(read("walk.csv", dtype=str)[others])
    assert "ignored as dates or times: 'time'" in printed
    assert "Most worth labelling next: lines" in printed
    assert np.asarray(Image.open("steps.png")).std() > 0


def test_notes_beside_the_labels_and_our_own_confidence_are_not_learnt_from(desk):
    desk.first_run("label")
    states = desk.walk["state"]
    notes = {"code": states.map({"rest": 1, "NA": 2}), "by": np.where(states != "", "ann", "")}
    desk.walk.assign(**notes, confidence=read("filled.csv")["confidence"]).to_csv("noted.csv")
    printed = desk.run("label noted.csv --labels=state --output=out.csv")
    assert "notes on the labels: 'code', 'by'" in printed
    assert "earlier run: 'confidence'" in printed
    assert read("out.csv")["state"].equals(read("filled.csv")["state"])


def test_a_shuffled_table_is_pointed_out(desk):
    assert "Warning" not in desk.first_run("label")
    desk.walk.sample(frac=1, random_state=0).to_csv("odd.csv", index=False)
    assert "'time' jumps" in desk.run("label odd.csv --labels=state --ignore=ay --output=out.csv")


def test_a_spreadsheets_csv_gives_the_clean_files_result_in_its_own_dialect(desk):
    desk.first_run("label")
    lines = desk.walk.to_csv(index=False, sep=";", decimal=",").splitlines()
    lines = ["Trial 3;;;", ";;;", *lines[:50], "", ";;;", *lines[50:], ""]
    Path("german.csv").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    desk.run("label german.csv --labels=STATE --output=out.csv")
    assert Path("out.csv").read_bytes().startswith("Trial 3;;;;\r\n".encode("utf-8-sig"))
    found = read("out.csv", sep=";", decimal=",", skiprows=2).query("state != ''")
    assert found["state"].tolist() == read("filled.csv")["state"].tolist()


@pytest.mark.parametrize(("suffix", "kind"), [("xlsx", "excel"), ("parquet", "parquet")])
def test_classes_2_and_7_come_back_as_numbers_also_after_saving(desk, suffix, kind):
    numbers = desk.walk["state"].map({"rest": 2, "NA": 7})
    getattr(desk.walk.assign(state=numbers), f"to_{kind}")(f"in.{suffix}", index=False)
    desk.run(f"label in.{suffix} --labels=state --output=out.{suffix} --save=numbers.pgvi")
    desk.run(f"predict numbers.pgvi in.{suffix} --output=again.{suffix}")
    for name in ("out", "again"):
        found = getattr(pd, f"read_{kind}")(f"{name}.{suffix}")["state"]
        assert (found == np.where(desk.true_states == "rest", 2, 7)).mean() > 0.95
    assert pgvi.load("numbers.pgvi").classes_.tolist() == [2, 7]


def test_recordings_of_6_4_and_1_steps_are_labelled_apart(desk):
    steps = desk.walk.iloc[[*range(34, 40), *range(42, 46), 0]].assign(who=[*"aaaaaabbbbc"])
    steps.iloc[[0, 6, 1, 7, 10, 2, 3, 8, 9, 4, 5]].to_csv("mixed.csv", index=False)
    desk.run("label mixed.csv --labels=state --sequence=who --ignore=time --output=out.csv")
    found = read("out.csv")
    assert "".join(found["who"]) == "ababcaabbaa"
    assert found["state"].tolist() == ["NA" if who == "b" else "rest" for who in found["who"]]


def test_predict_matches_columns_by_name_and_says_which_are_missing(desk):
    desk.first_run("label")
    desk.walk[["ay", "time", "ax"]].rename(columns=str.upper).to_csv("new.csv", index=False)
    desk.run("predict steps.pgvi new.csv --output=out.csv")
    assert (read("out.csv")["state"] == desk.true_states).mean() > 0.95
    desk.walk[["time", "ax"]].to_csv("new.csv", index=False)
    assert "new.csv: no column named 'ay'" in desk.fail("predict steps.pgvi new.csv --output=o.csv")


@pytest.mark.parametrize(
    ("states", "message"),
    [([""] * 9, "no label"), (["a", ""], "only the class 'a'"), (range(100_000), "100,000")],
)
def test_too_few_or_too_many_classes(desk, states, message):
    signal = np.sin(np.arange(len(states)))
    pd.DataFrame({"x": signal, "state": states}).to_csv("odd.csv", index=False)
    error = desk.fail("label odd.csv --labels=state --output=out.csv")
    assert "odd.csv" in error and "'state'" in error and message in error
