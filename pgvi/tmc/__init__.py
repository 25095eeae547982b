"""Triplet Markov chains as pure functions (Morales and Petetin, 2023)."""

from pgvi.tmc.curves import hilbert_order, raster_order, to_image
from pgvi.tmc.exact import Chain, label_chain
from pgvi.tmc.factors import init
from pgvi.tmc.fitting import Problem, default_hyper, fit, training_data
from pgvi.tmc.labelling import label_probabilities
from pgvi.tmc.model import Factor, Memory, Model, Weights
from pgvi.tmc.objective import Elbo, elbo
from pgvi.tmc.presets import PRESETS, dmtmc, hmc, pmc, svrnn, vsl
from pgvi.tmc.sampling import Sample, sample
from pgvi.tmc.smoothing import Smoothed, best_path, fix_known, log_likelihood, smooth
from pgvi.tmc.transitions import Switches
from pgvi.training import step

__all__ = [
    "PRESETS",
    "Chain",
    "Elbo",
    "Factor",
    "Memory",
    "Model",
    "Problem",
    "Sample",
    "Smoothed",
    "Switches",
    "Weights",
    "best_path",
    "default_hyper",
    "dmtmc",
    "elbo",
    "fit",
    "fix_known",
    "hilbert_order",
    "hmc",
    "init",
    "label_chain",
    "label_probabilities",
    "log_likelihood",
    "pmc",
    "raster_order",
    "sample",
    "smooth",
    "step",
    "svrnn",
    "to_image",
    "training_data",
    "vsl",
]
