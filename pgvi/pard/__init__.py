"""Partial multi-label learning as pure functions: PARD (Hang and Zhang, NeurIPS 2023)."""

from pgvi.pard.fitting import DEFAULT_HYPER, Problem, fit, paper_adam, sweep
from pgvi.pard.model import Model, init, posterior, predict_proba, prediction_logits
from pgvi.pard.objective import Elbo, elbo
from pgvi.training import step

__all__ = [
    "DEFAULT_HYPER",
    "Elbo",
    "Model",
    "Problem",
    "elbo",
    "fit",
    "init",
    "paper_adam",
    "posterior",
    "predict_proba",
    "prediction_logits",
    "step",
    "sweep",
]
