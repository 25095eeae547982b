"""`pgvi.PartialMultiLabelClassifier` with its defaults. It sees no clean validation label."""

import numpy as np
from scipy import sparse

from experiments.multilabel.protocol import Features, Fitted, Labels, Scores, Task
from pgvi.estimators.tags import PartialMultiLabelClassifier
from pgvi.pard.rates import KINDS


def pgvi(task: Task) -> Fitted:
    """It is told which way the tags err, as a user would, but not how often.

    It needs no validation set, so it trains on those rows too, with their noisy tags.
    """
    parts = [task.features, task.validation_features]
    features = sparse.vstack(parts) if sparse.issparse(task.features) else np.vstack(parts)
    candidates = np.vstack([task.candidates, task.validation_candidates])
    trusted = np.vstack([task.trusted, np.full(task.validation_candidates.shape, -1)])
    noise = task.noise_kind if task.noise_kind in KINDS else "false"
    model = PartialMultiLabelClassifier(noise=noise, random_state=task.seed)
    model.fit(features, candidates, trusted)

    def predict(features: Features) -> tuple[Scores, Labels]:
        probabilities = model.predict_proba(features)
        return probabilities, probabilities > model.threshold_

    posterior = model.label_distributions_[: len(task.candidates)]
    return Fitted(predict, model.history_, label_probabilities=posterior)
