"""Recover true labels from weak ones by variational inference.

Public names are imported on first use, so that importing the package does not load JAX.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_SUBMODULES = ("pard", "tmc", "training", "metrics", "networks", "distributions")
_HOMES = {
    "PartialMultiLabelClassifier": "pgvi.estimators.tags",
    "SequenceLabeler": "pgvi.estimators.sequence",
    "ImageSegmenter": "pgvi.estimators.image",
    "load": "pgvi.estimators.saving",
    "spread": "pgvi.devices",
    "resumable": "pgvi.resuming",
    "InputError": "pgvi.errors",
    "DivergenceError": "pgvi.errors",
}

__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"pgvi.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'pgvi' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
