"""Every built-in method by name, in the order of the report's columns."""

from experiments.baselines.fpml import fpml
from experiments.baselines.parvls import parvls
from experiments.baselines.pml_md import pml_md
from experiments.baselines.pml_ni import pml_ni
from experiments.baselines.unbiased import comes, upml_hl, upml_rl
from experiments.multilabel.paper_methods import bce, pard
from experiments.multilabel.protocol import Method
from experiments.multilabel.settings import PAPER_KIND

CEILING = "clean"  # the one method whose candidates are the true labels

_COMPARED: dict[str, Method] = {
    "fpml": fpml,
    "parvls": parvls,
    "pml-ni": pml_ni,
    "pml-md": pml_md,
    "upml-hl": upml_hl,
    "upml-rl": upml_rl,
    "comes": comes,
    "pard": pard,
}
METHODS: dict[str, Method] = {**_COMPARED, "bce": bce, CEILING: bce}


def methods_for(noise_kind: str) -> list[str]:
    """What --methods=all runs under a kind of noise."""
    return [*(_COMPARED if noise_kind == PAPER_KIND else ()), "bce", CEILING]
