"""cleanlab's confident learning on logistic regression, as its users would run it."""

import numpy as np
from jaxtyping import Float
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from experiments.baselines.selection import with_ones
from experiments.multilabel.linear import positive_scores
from experiments.multilabel.protocol import Features, Fitted, Labels, Task
from pgvi.errors import InputError
from pgvi.metrics import average_precision

COSTS = (0.01, 0.1, 1.0)  # scikit-learn's C
FOLDS = 5


def cleanlab(task: Task) -> Fitted:
    """Flag entries by out-of-sample probabilities, then fit each label without its flagged rows.

    cleanlab ranks the tags by those probabilities, so they are the `label_probabilities`.
    """
    try:
        from cleanlab.multilabel_classification.filter import find_multilabel_issues_per_class
    except ImportError as error:
        raise InputError("the method cleanlab needs that library: pip install cleanlab") from error

    features, tags = task.features, task.candidates
    kept = np.ones_like(tags)
    search = []
    for cost in COSTS:
        scores = with_ones(task.validation_features) @ _weights(features, tags, kept, cost)
        search.append(
            {"C": cost, "score": float(average_precision(task.validation_labels, scores))}
        )
    cost = max(search, key=lambda point: point["score"])["C"]

    chances = np.empty(tags.shape)
    for seen, unseen in KFold(FOLDS, shuffle=True, random_state=task.seed).split(tags):
        weights = _weights(features[seen], tags[seen], kept[seen], cost)
        chances[unseen] = expit(with_ones(features[unseen]) @ weights)
    lists = [np.flatnonzero(row).tolist() for row in tags]
    flagged = find_multilabel_issues_per_class(lists, chances, n_jobs=1)
    weights = _weights(features, tags, ~flagged | (task.trusted >= 0), cost)
    return Fitted(
        lambda rows: positive_scores(with_ones(rows) @ weights),
        search=search,
        label_probabilities=chances,
    )


def _weights(
    features: Features, tags: Labels, kept: Labels, cost: float
) -> Float[np.ndarray, "features_and_bias labels"]:
    """A logistic regression for each label on the rows kept for it; a constant if they agree."""
    weights = np.zeros((features.shape[1] + 1, tags.shape[1]))
    for label, rows in enumerate(kept.T):
        targets = tags[rows, label]
        if targets.all() or not targets.any():
            weights[-1, label] = np.log(len(tags)) * (1 if targets.any() else -1)
        else:
            model = LogisticRegression(C=cost, max_iter=1000).fit(features[rows], targets)
            weights[:, label] = np.append(model.coef_, model.intercept_)
    return weights
