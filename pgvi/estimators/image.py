"""Labelling every pixel of an image from a few known labels."""

from typing import Any

from PIL import Image

from pgvi.data.reading import MAX_PIXELS
from pgvi.estimators.columns import Plan
from pgvi.estimators.labeler import Labeler
from pgvi.estimators.signals import Kind


class ImageSegmenter(Labeler):
    """Fills in the unknown labels of one or several images, and segments new ones.

    In `fit(x, y)`, `x` is an array (height, width) or (height, width, channels) of any numeric
    type, with NaN where a value is missing, or a Pillow image. `y` is (height, width), with -1
    where the label is unknown. Give a list of each for several images; results are then lists too.

    Args:
        model: "pgvi", or one of the paper's, which read the image along a Hilbert curve: "hmc",
            "pmc", "vsl", "svrnn" or "dmtmc".
        random_state: Fixes the result.
        verbose: Whether to show progress.

    Attributes:
        classes_: The classes, sorted, as `y` names them.
        transduction_: (height, width), the class of each pixel.
        label_distributions_: (height, width, classes), the probability of each class.
        estimated_error_: The share of unknown pixels likely to be wrong, judged by predicting
            held-back labels; None if there are too few to tell.
    """

    _kind = Kind("image", ("row", "column"), "pixels", 4 * MAX_PIXELS)

    def _read(self, item: Any, columns: Plan | None) -> Any:
        is_indexed = isinstance(item, Image.Image) and item.mode in ("P", "PA")
        return item.convert("RGB") if is_indexed else item
