from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from PIL import Image
from sklearn.metrics import roc_auc_score

import pgvi

NAMES = ["=1+1", "always", "cat", "sea lion"]


def read(name):
    table = pd.read_csv(name, keep_default_na=False, dtype={"photo_id": str})
    return table.assign(label=table["label"].str.removeprefix("'"))


def are_true(desk, report):
    truth = desk.true_tags.assign(always=True).stack()
    return truth[list(zip(report["row"], report["label"], strict=True))].to_numpy()


def marks(desk):
    return desk.pets["tags"].str.get_dummies("; ")[NAMES]


def test_every_tag_is_listed_least_likely_first(desk):
    printed = desk.first_run("clean")
    report = read("suspects.csv")
    assert list(report) == ["row", "label", "probability", "verdict", "photo_id"]
    assert len(report) == marks(desk).to_numpy().sum()
    assert report["probability"].is_monotonic_increasing
    assert roc_auc_score(are_true(desk, report), report["probability"]) > 0.9
    assert report.query("label == 'always'")["probability"].mean() > 0.9
    assert report["photo_id"].tolist() == desk.pets["photo_id"][report["row"]].tolist()
    assert ",'=1+1," in Path("suspects.csv").read_text()
    assert np.asarray(Image.open("tags.png")).std() > 0
    uses = ("numbers: 'tiny', 'huge', 'plain'", "categories: 'site'", "identifiers: 'photo_id'")
    assert all(use in printed for use in (*uses, "times: 'taken'", "constant: 'unit'"))


def test_a_column_for_each_label_gives_the_same_model(desk):
    desk.first_run("clean")
    desk.pets.drop(columns="tags").join(marks(desk)).to_parquet("wide.parquet")
    desk.run("clean wide.parquet '--labels==1+1:sea lion' --output=out.csv")
    pd.testing.assert_frame_equal(read("out.csv"), read("suspects.csv"), atol=1e-3)


def test_check_rerun_check_loses_no_verdict(desk):
    desk.first_run("clean")
    report = read("suspects.csv")
    for number in (1, 2):
        unchecked = report.index[report["verdict"] == ""][:20]
        report.loc[unchecked, "verdict"] = np.where(are_true(desk, report), "yes", "no")[unchecked]
        report.to_csv("checked.csv", index=False, sep=";", decimal=",")
        desk.run(f"clean pets.csv --trusted=checked.csv --output=round{number}.csv")
        report = read(f"round{number}.csv")
        checked = report[report["verdict"] != ""]
        assert len(checked) == 20 * number
        assert (checked["probability"] == are_true(desk, checked)).all()
    assert "verdicts that would be lost" in desk.fail("clean pets.csv --output=round2.csv")
    desk.pets[1:].to_csv("moved.csv", index=False)
    error = desk.fail("clean moved.csv --trusted=suspects.csv --output=out.csv")
    assert "rows seem to have moved" in error
    desk.pets.drop(280).to_csv("moved.csv", index=False)
    assert "likely tags" in desk.fail("clean moved.csv --trusted=suspects.csv --output=out.csv")
    Path("checked.csv").write_text(f"row,label,verdict,photo_id\n290,cat,no,{10**18 + 7 * 290}\n")
    assert "in row 290" in desk.fail("clean moved.csv --trusted=checked.csv --output=out.csv")


def test_two_sided_noise_lists_missing_tags_last(desk):
    clear_cats = desk.pets["huge"].nlargest(40).index[::8]
    tags = marks(desk)
    tags.loc[clear_cats, "cat"] = 0
    desk.pets.drop(columns="tags").join(tags).to_csv("gaps.csv", index=False)
    desk.run("clean gaps.csv '--labels==1+1:sea lion' --noise=two-sided --output=out.csv")
    report = read("out.csv")
    assert report["tagged"].is_monotonic_decreasing
    assert len(set(report.query("tagged == 0 and label == 'cat'")["row"]) & set(clear_cats)) >= 3


def test_predict_and_load_give_the_names_back(desk):
    desk.first_run("clean")
    assert pgvi.load("tags.pgvi").classes_.tolist() == NAMES
    desk.pets.drop(columns="tags").iloc[:, ::-1].to_csv("new.csv", index=False)
    desk.run("predict tags.pgvi new.csv --output=out.xlsx")
    found = pd.read_excel("out.xlsx", dtype={"photo_id": str})
    assert list(found) == ["row", "tags", *NAMES, "photo_id"]
    assert (found["tags"].str.contains("cat") == desk.true_tags["cat"]).mean() > 0.85
    desk.pets.drop(columns=["huge", "site"]).to_csv("new.csv", index=False)
    assert "no column named 'huge', 'site'" in desk.fail("predict tags.pgvi new.csv --output=o.csv")


@pytest.mark.parametrize("suffix", ["mat", "arff"])
def test_matrix_formats_with_empty_and_full_rows_and_a_label_never_on(desk, suffix):
    features = np.column_stack([desk.pets[["tiny", "huge", "plain"]], np.eye(2)[[0, 1] * 150]])
    tags = marks(desk).assign(always=0).to_numpy()
    if suffix == "mat":
        scipy.io.savemat("in.mat", {"data": features, "partial_labels": 2 * tags.T - 1})
    else:
        header = ["@relation 'pets: -C 4'", *(f"@attribute {n} numeric" for n in range(9)), "@data"]
        table = np.hstack([tags, features])
        np.savetxt("in.arff", table, "%g", ",", header="\n".join(header), comments="")
    assert {0, 3} <= set(tags.sum(axis=1))
    desk.run(f"clean in.{suffix} --output=out.csv --save=matrix.pgvi")
    assert len(pd.read_csv("out.csv")) == tags.sum()
    desk.run(f"predict matrix.pgvi in.{suffix} --output=out.csv")
    found = pd.read_csv("out.csv")
    assert found["1"].max() < 0.1
    assert roc_auc_score(desk.true_tags["cat"], found["2"]) > 0.9
