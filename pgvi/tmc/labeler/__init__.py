"""The estimators' default model: chains of labels that see the signal's context."""

from pgvi.tmc.labeler.fitting import Fitted, fit
from pgvi.tmc.labeler.labelling import label_chain, label_probabilities
from pgvi.tmc.labeler.suggestions import suggest

__all__ = ["Fitted", "fit", "label_chain", "label_probabilities", "suggest"]
