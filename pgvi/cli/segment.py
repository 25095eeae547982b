"""`pgvi segment`: label every pixel of an image from a few scribbles."""

import argparse

import numpy as np
from PIL import Image

import pgvi
from pgvi.cli import fitting, plots
from pgvi.data import images
from pgvi.data.scribbles import read_scribbles
from pgvi.errors import InputError
from pgvi.estimators.classes import MAX_CLASSES


def run(options: argparse.Namespace) -> None:
    image = images.read_image(options.image)
    labels, legend, notes = read_scribbles(options.scribbles, image)
    if labels.shape != image.shape[:2]:
        raise InputError(
            f"{options.scribbles} is {_size(labels)} pixels, but {options.image} is {_size(image)}"
        )
    classes, known = np.unique(labels[labels >= 0], return_counts=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"{options.scribbles}: the scribbles have {len(classes):,} value(s) or colour(s); draw "
            f"two or more classes, at most {MAX_CLASSES}, in a colour each on a black or "
            "transparent layer, and name the image first"
        )
    check_outputs(options, legend)
    print(f"{options.image}: {_size(image)} pixels, {known.sum():,} of them labelled")
    if notes:
        print(f"Taken as unknown: {' and '.join(notes)}")
    if known.max() > 0.75 * labels.size and known.sum() < labels.size:
        print(
            f"Warning: one class already covers {known.max() / labels.size:.0%} of the image. If "
            "that is the background, make it black or transparent, and draw in other colours"
        )

    estimator = pgvi.ImageSegmenter(model=options.model)
    fitting.fit(options, options.scribbles, estimator, image, labels)
    mask = estimator.transduction_
    write_outputs(options, image, mask, estimator.label_distributions_, legend)

    names = [f"#{value:06x}" if legend["mode"] == "RGB" else value for value in classes]
    filled = np.unique(mask, return_counts=True)[1] - known
    fitting.print_table(
        ["class", "known", "filled"], [*map(list, zip(names, known, filled, strict=True))]
    )
    if filled.any():
        fitting.print_error_estimate(estimator, "pixels")
        places = [f"({x}, {y})" for y, x in estimator.suggest(5)]
        print(f"Most worth labelling next, as (x, y): {', '.join(places)}")
    else:
        print("Every pixel was labelled already: only 0 or transparent means unknown")
    print(f"Wrote {options.output}")
    fitting.save(options, estimator, legend=legend, channels=image.shape[2])


def check_outputs(options: argparse.Namespace, legend: images.Legend) -> None:
    images.check_image_output(
        options.output, images.paint(np.ones((1, 1), int), legend), exact=True
    )
    for path in filter(None, (options.overlay, options.uncertainty)):
        images.check_image_output(path, Image.new("RGB", (1, 1)), exact=False)


def write_outputs(
    options: argparse.Namespace,
    image: np.ndarray,
    mask: np.ndarray,
    probabilities: np.ndarray,
    legend: images.Legend,
) -> None:
    images.write_image(options.output, images.paint(mask, legend))
    if options.overlay:
        images.write_image(options.overlay, plots.overlay(image, mask, legend))
    if options.uncertainty:
        images.write_image(options.uncertainty, plots.uncertainty(probabilities))


def _size(pixels: np.ndarray) -> str:
    return f"{pixels.shape[1]}x{pixels.shape[0]}"
