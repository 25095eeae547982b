"""Resuming, failures, flags and the report, on runs that train nothing."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import stats

from experiments.comparison import flags, report, runner, significance
from experiments.comparison.command import compare
from experiments.comparison.report import Layout, Metric, Results
from experiments.comparison.runner import Run
from pgvi.errors import DivergenceError, InputError

ERROR = Metric("error", "Error", -1)
LAYOUT = Layout("Trial", [ERROR], "ours", ["rival_1", "ours", "ceiling"], ceilings=["ceiling"])
RUNS = [Run("set", "γ=100", "ours", repeat, {"seed": 0}) for repeat in range(4)]


class Counter:
    """Executes runs, notes their repeats, and raises the error given for a repeat."""

    def __init__(self, errors=None):
        self.repeats, self.errors = [], errors or {}

    def __call__(self, run):
        self.repeats.append(run.repeat)
        if run.repeat in self.errors:
            raise self.errors[run.repeat]
        return {"seconds": 1.0, "metrics": {"error": run.repeat / 10}}


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


def test_a_killed_comparison_resumes_and_a_damaged_record_is_run_again(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        compare(RUNS, Counter({2: KeyboardInterrupt()}), tmp_path, LAYOUT)
    RUNS[0].path(tmp_path).write_text('{"datas')
    compare(RUNS, execute := Counter(), tmp_path, LAYOUT)
    assert execute.repeats == [0, 2, 3]
    assert [record["repeat"] for record in results_in(tmp_path)] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "change, reported",
    [({"options": {"seed": 1}}, 1), ({"revision": "edited"}, 1), ({"setting": "γ 100"}, 2)],
)
def test_other_settings_are_never_taken_for_finished(tmp_path, change, reported):
    compare(RUNS[:1], Counter(), tmp_path, LAYOUT)
    compare([replace(RUNS[0], **change)], execute := Counter(), tmp_path, LAYOUT)
    assert execute.repeats == [0]
    assert len(results_in(tmp_path)) == reported


def test_runs_from_before_an_edit_are_pointed_out(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(runner, "_code_digest", iter(["old", "old", "new"]).__next__)
    for edited in (False, False, True):
        runner.run_all(RUNS, Counter(), tmp_path)
        assert ("edited after 4" in capsys.readouterr().out) == edited


def test_failed_runs_are_reported_end_no_other_and_are_tried_again(tmp_path, capsys):
    errors = {0: DivergenceError("training diverged"), 2: SystemExit("gave up")}
    with pytest.raises(InputError, match=r"2 of 4 runs failed.*repeat 0: training diverged"):
        compare(RUNS, Counter(errors), tmp_path, LAYOUT)
    assert "SystemExit: gave up (traceback in" in capsys.readouterr().out
    assert [record["repeat"] for record in results_in(tmp_path)] == [1, 3]
    compare(RUNS, execute := Counter(), tmp_path, LAYOUT)
    assert execute.repeats == [0, 2]
    assert not list(tmp_path.glob("runs/*.log"))


def test_several_workers_share_a_folder(tmp_path):
    def work(method):
        compare([replace(run, method=method) for run in RUNS], Counter(), tmp_path, LAYOUT)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, ["a", "b", "c", "a"]))
    assert len(results_in(tmp_path)) == 12


def test_lists_take_all_and_any_spelling():
    assert flags.choose_datasets(["RCV1_s1", "all"], ["a", "rcv1-s1", "b"]) == ["rcv1-s1", "a", "b"]
    assert list(flags.choose_methods(["PML_NI"], {"pml-ni": min, "bce": max})) == ["pml-ni"]
    assert flags.numbers("noise", ["50", "ALL", "100.0"], [100, 150]) == [50, 100, 150]


@pytest.mark.parametrize("value", ["-1", "nan", "inf", "much", " "])
def test_a_wrong_number_names_its_flag(value):
    with pytest.raises(InputError, match="--noise"):
        flags.numbers("noise", [value])


def test_editing_a_users_method_changes_its_revision(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # so that the path is restored afterwards
    file, found = tmp_path / "mine.py", []
    for answer in (1, 2):
        file.write_text(f"def mine(task): return {answer}")
        found.append(flags.choose_methods([f"{file}:mine"], {})["mine"])
    assert [method.function(None) for method in found] == [1, 2]
    assert found[0].revision != found[1].revision
    for item, message in [
        (f"{file}:other", "defines no function"),
        (f"{file}:bce", "another method is called"),
        (f"{file}x:mine", "there is no file"),
        ("mine", "unknown method"),
    ]:
        with pytest.raises(InputError, match=message):
            flags.choose_methods([item], {"bce": min})


def test_the_tests_pair_by_repeat_and_agree_with_scipy():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(8, 5))
    second = first - 0.3 + 0.1 * rng.normal(size=first.shape)
    entries = [
        (dict(enumerate([*ours, 99.0])), dict(reversed([*enumerate(theirs)])))
        for ours, theirs in zip(first, second, strict=True)
    ]
    t_test = stats.ttest_rel(first[0], second[0]).pvalue
    assert significance.paired_t_test(*entries[0]) == (1, pytest.approx(t_test), 5)
    wilcoxon = stats.wilcoxon(first.mean(axis=1), second.mean(axis=1)).pvalue
    assert significance.wilcoxon_test(entries) == (1, pytest.approx(wilcoxon), 8)
    assert significance.paired_t_test({0: 1.0}, {0: 0.0}).sign == 0


def test_the_report_marks_wins_and_shows_the_published_value(tmp_path):
    errors = {"ours": [0.1, 0.2, 0.3], "rival_1": [0.31, 0.39, 0.5], "ceiling": [0, 0.11, 0.19]}
    records = [
        asdict(Run("set", f"γ={level}", method, repeat, {"seed": 0}))
        | {"seconds": 1.0, "metrics": {"error": error}, "note": "other features"}
        for level in range(50, 350, 50)
        for method, values in errors.items()
        for repeat, error in enumerate(values)
    ]
    layout = replace(LAYOUT, published={("set", "γ=50", "ours"): {"error": 0.25}})
    report.write_report(Results(records, layout), tmp_path)
    markdown, latex = (
        (tmp_path / f"report.{suffix}").read_text(encoding="utf-8") for suffix in ("md", "tex")
    )
    row = "| set | γ=50 | 0.400 ± 0.095 • | **0.200 ± 0.100 (0.250)** | 0.100 ± 0.095 ◦ |"
    assert markdown.index(row) < markdown.index("γ=100")
    assert "| Error | win [3.1e-02], n=6 | loss [3.1e-02], n=6 |" in markdown
    assert "set: other features" in markdown
    assert r"0.400 $\pm$ 0.095 $\bullet$ & \textbf{0.200 $\pm$ 0.100 (0.250)}" in latex
    assert r"rival\_1" in latex
    assert latex.isascii()
