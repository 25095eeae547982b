"""Every built-in method by name, in the order of the report's columns."""

from functools import partial
from importlib.util import find_spec

from experiments.baselines.confident import cleanlab
from experiments.baselines.fpml import fpml
from experiments.baselines.parvls import parvls
from experiments.baselines.pml_md import pml_md
from experiments.baselines.pml_ni import pml_ni
from experiments.baselines.positives import an_ls, em, epr, role, wan
from experiments.baselines.unbiased import ccn, comes, upml_hl, upml_rl
from experiments.baselines.verified import on_corrected_tags, verified_only
from experiments.multilabel.default_method import pgvi
from experiments.multilabel.paper_methods import bce, pard
from experiments.multilabel.protocol import Method

CEILING = "clean"  # the one method whose candidates are the true labels
VERIFIED_ONLY = "verified-only"  # the one method that cannot run without verified rows

_ON_TAGS: dict[str, Method] = {
    "fpml": fpml,
    "parvls": parvls,
    "pml-ni": pml_ni,
    "pml-md": pml_md,
    "upml-hl": upml_hl,
    "upml-rl": upml_rl,
    "comes": comes,
    "ccn": ccn,
    "an-ls": an_ls,
    "wan": wan,
    "epr": epr,
    "role": role,
    "em": em,
    "cleanlab": cleanlab,
    "bce": bce,
    "pard": pard,
}
METHODS: dict[str, Method] = {
    **{name: partial(on_corrected_tags, method) for name, method in _ON_TAGS.items()},
    VERIFIED_ONLY: verified_only,
    "pgvi": pgvi,
    CEILING: bce,
}

_FOR_FALSE_TAGS = ("fpml", "parvls", "pml-ni", "pml-md", "upml-hl", "upml-rl", "comes", "pard")
_FOR_FLIPS = ("upml-hl", "upml-rl", "ccn")
_FOR_MISSING_TAGS = (*_FOR_FLIPS, "an-ls", "wan", "epr", "role", "em")
_RIVALS = {"missing": _FOR_MISSING_TAGS, "single": _FOR_MISSING_TAGS, "two-sided": _FOR_FLIPS}


def methods_for(noise_kind: str) -> list[str]:
    """What --methods=all runs: the methods that are meant for a kind of noise, if installed."""
    optional = ["cleanlab"] if find_spec("cleanlab") else []
    rivals = _RIVALS.get(noise_kind, _FOR_FALSE_TAGS)
    return [*rivals, *optional, "bce", VERIFIED_ONLY, "pgvi", CEILING]
