"""The drawing that both experiments share."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pgvi.data.output import written_whole

_COLOURS = [colormaps["tab20"](index) for index in [*range(0, 20, 2), *range(1, 20, 2)]]


def colour(index: int) -> tuple[float, ...]:
    return _COLOURS[index % len(_COLOURS)]


def panels(count: int, columns: int = 4, width: float = 3.6) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels. It is made without pyplot, so it needs no display."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(width * columns, 3.2 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save(figure: Figure, path: Path) -> None:
    with written_whole(path) as partial:
        figure.savefig(partial, dpi=130)


def grouped_bars(
    path: Path,
    groups: Sequence[str],
    quantities: Mapping[str, Mapping[str, Sequence[float]]],
    *,
    log: bool = False,
) -> None:
    """A panel for each quantity, in which each method has a bar in each group; NaN has none."""
    group_inches = max(0.9, 0.1 * max(map(len, quantities.values())))
    figure, axes = panels(
        len(quantities), columns=1, width=max(6.0, 2.5 + group_inches * len(groups))
    )
    for panel, (quantity, by_method) in zip(axes, quantities.items(), strict=True):
        width = 0.8 / len(by_method)
        for index, (method, heights) in enumerate(by_method.items()):
            places = np.arange(len(groups)) - 0.4 + (index + 0.5) * width
            panel.bar(places, heights, width, label=method, color=colour(index), log=log)
        panel.set_xticks(range(len(groups)), groups, fontsize="small")
        panel.set_ylabel(quantity)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    save(figure, path)
