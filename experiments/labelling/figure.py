"""The paper's figure: the input, the truth, the known labels, and each method's answer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from experiments.comparison.figures import colour, panels, save
from experiments.labelling.protocol import Labels, Task, error_rate


def draw_answers(path: Path, task: Task, truths: Labels, answers: Mapping[str, Labels]) -> None:
    """Draw the task's first image or recording. Places without a label are grey."""
    maps = {"Truth": truths[0], "Known labels": task.known[0]}
    for method, answer in answers.items():
        maps[f"{method}: {error_rate(answer, truths, task.known):.2%} wrong"] = answer[0]
    colours = ["black", "white"] if task.classes == 2 else [*map(colour, range(task.classes))]
    style: dict[str, Any] = {
        "cmap": ListedColormap(colours).with_extremes(under="0.6"),
        "vmin": -0.5,
        "vmax": task.classes - 0.5,
        "interpolation": "nearest",
    }
    draw = _image_figure if task.is_image else _recording_figure
    save(draw(task.signals[0], maps, style), path)


def _image_figure(image: np.ndarray, maps: Mapping[str, np.ndarray], style: Any) -> Figure:
    figure, axes = panels(1 + len(maps), width=3.2)
    low, high = np.nanpercentile(image, [1, 99])
    shown = np.clip((image - low) / (high - low), 0, 1).squeeze()
    axes[0].imshow(shown, cmap=colormaps["gray"], interpolation="nearest")
    for panel, labels in zip(axes[1:], maps.values(), strict=True):
        panel.imshow(labels, **style)
    for panel, title in zip(axes, ["Noisy input", *maps], strict=True):
        panel.set(title=title, xticks=[], yticks=[])
        panel.spines[:].set_visible(True)
    return figure


def _recording_figure(signal: np.ndarray, maps: Mapping[str, np.ndarray], style: Any) -> Figure:
    figure = Figure(figsize=(12, 2.5 + 0.6 * len(maps)), layout="constrained")
    top, *strips = figure.subplots(1 + len(maps), sharex=True, height_ratios=[6] + [1] * len(maps))
    spread = np.nanstd(signal, axis=0)
    top.plot((signal - np.nanmean(signal, axis=0)) / np.where(spread, spread, 1), linewidth=0.4)
    top.set_ylabel("Signal, standardised")
    for strip, (title, labels) in zip(strips, maps.items(), strict=True):
        strip.imshow(labels[None], aspect="auto", **style)
        strip.set_title(title, loc="left", fontsize="medium")
        strip.set_yticks([])
    return figure
