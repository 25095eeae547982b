"""The paper's Figures 2 to 4, and the training curves."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from experiments.comparison.figures import colour, grouped_bars, panels, save
from experiments.comparison.report import Entry, Metric, Results, entry_of

ABLATION_METHODS = ("pard", "bce", "clean")
ABLATION_METRICS = ("average_precision", "ranking_loss")


def draw_figures(results: Results, entries: Sequence[Entry], folder: Path) -> None:
    """The curves of `entries`, and each figure of the paper that `results` has the runs for."""
    for entry in entries:
        name = "_".join(re.findall(r"[A-Za-z0-9.-]+", " ".join(entry)))
        _draw_curves(results, entry, folder / f"curves_{name}.png")
    _draw_ablation(results, folder / "ablation.png")
    _draw_sensitivity(results, folder / "sensitivity.png")
    _draw_times(results, folder / "time.png")


def _draw_curves(results: Results, entry: Entry, path: Path) -> None:
    """The first repeat of each method, with a panel for each quantity."""
    curves: dict[str, dict[str, Sequence[float]]] = defaultdict(dict)
    for record in results.records:
        if entry_of(record) == entry and record["repeat"] == 0:
            for quantity, values in record["curves"].items():
                curves[quantity][record["method"]] = values
    if not curves:
        return
    figure, axes = panels(len(curves), columns=3)
    for panel, (quantity, by_method) in zip(axes, curves.items(), strict=True):
        for method, values in by_method.items():
            shade = colour(results.methods.index(method))
            steps = np.arange(1, len(values) + 1)
            panel.plot(steps, np.array(values, float), label=method, color=shade)
        title = "validation score" if quantity == "score" else quantity.replace("_", " ")
        panel.set(xlabel="epoch or round", ylabel=title)
        panel.legend(fontsize="x-small", frameon=False)
    figure.suptitle(", ".join(entry))
    save(figure, path)


def _draw_ablation(results: Results, path: Path) -> None:
    """PARD beside the same predictor on the candidates and on the truth, on shared repeats."""
    metrics = [metric for metric in results.layout.metrics if metric.name in ABLATION_METRICS]
    repeats = {
        entry: results.values(entry, "pard", metrics[0]).keys()
        & results.values(entry, "bce", metrics[0]).keys()
        for entry in results.entries
    }
    repeats = {entry: shared for entry, shared in repeats.items() if shared}
    if not repeats:
        return

    def mean(entry: Entry, method: str, metric: Metric) -> float:
        values = results.values(entry, method, metric)
        return float(np.mean([values.get(repeat, np.nan) for repeat in repeats[entry]]))

    quantities = {
        metric.title: {
            method: [mean(entry, method, metric) for entry in repeats]
            for method in ABLATION_METHODS
            if method in results.methods
        }
        for metric in metrics
    }
    grouped_bars(path, ["\n".join(entry) for entry in repeats], quantities)


def _draw_sensitivity(results: Results, path: Path) -> None:
    """PARD's validation score at each α with its best learning rate, averaged over repeats."""
    scores: dict[Entry, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for record in results.records:
        points = [point for point in record["search"] if point.get("score") is not None]
        if record["method"] == "pard":
            for alpha in {point["alpha"] for point in points}:
                best = max(point["score"] for point in points if point["alpha"] == alpha)
                scores[entry_of(record)][alpha].append(best)
    if not scores:
        return
    figure, axes = panels(len(scores))
    for panel, (entry, by_alpha) in zip(axes, scores.items(), strict=True):
        alphas = sorted(by_alpha)
        means = [np.mean(by_alpha[alpha]) for alpha in alphas]
        spreads = [np.std(by_alpha[alpha]) for alpha in alphas]
        panel.errorbar(range(len(alphas)), means, spreads, marker="o", capsize=3)
        panel.set_xticks(range(len(alphas)), [f"{alpha:g}" for alpha in alphas])
        panel.set(title=", ".join(entry), xlabel="α", ylabel="validation average precision")
    if results.records[0]["options"]["search"] != "exhaustive":
        caveat = "Weak points were stopped early;\n--search=exhaustive trains all of them."
        figure.suptitle(caveat, fontsize="small")
    save(figure, path)


def _draw_times(results: Results, path: Path) -> None:
    """Medians over a data set's runs, which leave out the one that compiled."""
    datasets = list(dict.fromkeys(dataset for dataset, _ in results.entries))

    def median(name: str, dataset: str, method: str) -> float:
        runs = [each for each in results.records if each["method"] == method]
        return float(np.median([run[name] for run in runs if run["dataset"] == dataset] or np.nan))

    titles = {"training_seconds": "training, with search (s)", "test_seconds": "test (s)"}
    quantities = {
        title: {
            method: [median(name, dataset, method) for dataset in datasets]
            for method in results.methods
        }
        for name, title in titles.items()
    }
    grouped_bars(path, datasets, quantities, log=True)
