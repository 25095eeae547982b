"""The pictures that the commands draw."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from pgvi.data import images
from pgvi.data.output import written_whole
from pgvi.errors import InputError

_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
_MOST_LABELS = 30
_MOST_CHANNELS = 6
_MOST_PARTS = 50  # with more recordings than this, their borders would hide them
_MOST_COLUMNS = 1500  # about a picture's width in pixels


def check_format(path: Path | None) -> None:
    if path is not None and path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"cannot write {path}: the name must end in {', '.join(_SUFFIXES)}")


@contextlib.contextmanager
def _figure(path: Path, width: float, height: float) -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    # A user's "$" is not mathematics, and a letter that the font lacks is no error.
    style: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
        yield figure
        with written_whole(path) as partial:
            figure.savefig(partial)


def _colours(count: int) -> np.ndarray:
    import matplotlib

    if count > 20:
        return matplotlib.colormaps["turbo"](np.linspace(0, 1, count))[:, :3]
    strong_then_pale = [*range(0, 20, 2), *range(1, 20, 2)]
    return matplotlib.colormaps["tab20"](strong_then_pale[:count])[:, :3]


def draw_tags(path: Path, summary: pd.DataFrame) -> None:
    """For each label, its tags that look true, those that look false, and any that look missing."""
    shown = summary.head(_MOST_LABELS)
    bars = {
        "look true": (shown["tagged"] - shown["look false"], "tab:blue"),
        "look false": (shown["look false"], "tab:orange"),
    }
    if "look missing" in shown:
        bars["look missing"] = (shown["look missing"], "lightgrey")
    with _figure(path, 7.0, 1.4 + 0.25 * len(shown)) as figure:
        axes = figure.subplots()
        left = np.zeros(len(shown))
        for title, (counts, colour) in bars.items():
            axes.barh(range(len(shown)), counts, left=left, color=colour, label=title)
            left += counts.to_numpy()
        axes.set_yticks(range(len(shown)), [name[:40] for name in shown["label"]])
        axes.set_ylim(len(shown) - 0.4, -0.6)
        cut = (
            f" (first {len(shown)} of {len(summary):,} labels)" if len(summary) > len(shown) else ""
        )
        axes.set_xlabel(f"tags{cut}")
        figure.legend(loc="outside upper center", ncols=len(bars), frameon=False)


def draw_recording(
    path: Path,
    signals: pd.DataFrame,
    parts: Sequence[np.ndarray],
    known: np.ndarray,
    found: np.ndarray,
    confidence: np.ndarray,
    names: Sequence[str],
) -> None:
    """The first channels, over the known labels, the result and its confidence."""
    from matplotlib.patches import Patch

    order = np.concatenate(parts)
    steps = len(order)
    starts = np.unique(np.linspace(0, steps, _MOST_COLUMNS, endpoint=False).astype(int))
    signals = signals.iloc[order, :_MOST_CHANNELS]
    colours = np.vstack([_colours(len(names)), np.ones(3)])  # index -1, unknown, is white
    heights = [1.0] * signals.shape[1] + [0.45, 0.45, 0.8]

    def trace(axes: Any, values: np.ndarray) -> None:
        extremes = [reduce.reduceat(values, starts) for reduce in (np.fmin, np.fmax)]
        axes.plot(starts.repeat(2), np.column_stack(extremes).ravel(), color="0.25", linewidth=0.6)

    with _figure(path, 11.0, 1.2 + 0.75 * sum(heights)) as figure:
        panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
        for axes, (_, column) in zip(panels, signals.items(), strict=False):
            trace(axes, column.to_numpy(float, na_value=np.nan))
        bands = (np.maximum.reduceat(known[order], starts), found[order][starts])
        for axes, band in zip(panels[-3:-1], bands, strict=True):
            axes.imshow(
                colours[band][None], aspect="auto", interpolation="nearest", extent=(0, steps, 0, 1)
            )
            axes.set_yticks([])
        trace(panels[-1], confidence[order])
        panels[-1].set(xlim=(0, steps), ylim=(0, 1.05), xlabel="step")
        boundaries = np.cumsum([len(part) for part in parts[:-1] if len(parts) <= _MOST_PARTS])
        for axes, title in zip(
            panels, [*signals.columns, "known", "result", "confidence"], strict=True
        ):
            axes.set_ylabel(title[:20], rotation=0, ha="right", va="center")
            for boundary in boundaries:
                axes.axvline(boundary, color="black", linestyle=":", linewidth=1)
        patches = [Patch(color=colour) for colour in colours[:-1]]
        titles = [name[:25] for name in names]
        figure.legend(
            patches, titles, loc="outside upper center", ncols=6, frameon=False, fontsize=9
        )


def overlay(image: np.ndarray, mask: np.ndarray, legend: images.Legend) -> Image.Image:
    """The image tinted by class, with the borders between classes drawn in."""
    classes = np.unique(mask)
    if legend["mode"] in ("RGB", "P"):
        colours = np.asarray(images.paint(classes[None], legend).convert("RGB"))[0] / 255
    else:
        colours = _colours(len(classes))
    tint = colours.astype(np.float32)[np.searchsorted(classes, mask)]
    low, high = np.nanmin(image), np.nanmax(image)
    picture = 0.6 * np.nan_to_num((image - low) / (high - low or 1)) + 0.4 * tint
    border = np.zeros(mask.shape, bool)
    border[1:] |= mask[1:] != mask[:-1]
    border[:, 1:] |= mask[:, 1:] != mask[:, :-1]
    picture[border] = 1
    return Image.fromarray((255 * picture).round().astype(np.uint8))


def uncertainty(probabilities: np.ndarray) -> Image.Image:
    """Black where one class is certain, white where the likeliest has one half or less."""
    doubt = np.clip(2 * (1 - probabilities.max(axis=-1)), 0, 1)
    return Image.fromarray((255 * doubt).round().astype(np.uint8))
