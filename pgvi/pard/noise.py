"""Noise models p(s|y), the posterior that each implies, and their shared evidence lower bound.

Here s is a row's tags and y its true labels. With a noise model this simple the best q(y|x,s) has
a closed form, so the paper's inference network and relaxed samples are not needed. The functions
take NumPy or JAX arrays and return the same kind.
"""

from typing import Any, NamedTuple

from jaxtyping import ArrayLike, Float, Shaped

from pgvi.pard.objective import Elbo

Logits = Float[ArrayLike, "*#batch labels"]
Tags = Shaped[ArrayLike, "*#batch labels"]
Probabilities = Float[Any, "*#batch labels"]

# No rate is taken as exactly 0, so a verified label that the model rules out costs a finite amount.
TINY = 1e-7
_NEWTON_STEPS = 2
_LARGEST_NEWTON_STEP = 1.5


class Noise(NamedTuple):
    """Each label is tagged when false at `false_rate`, and left out when true at `miss_rate`.

    A row with m tags is expected to have `true_base + true_share * m` true ones, with variance
    m / `count_precision`. That makes a row's tags compete; at precision 0 they are independent.
    """

    false_rate: Any = 0.0
    miss_rate: Any = 0.0
    true_base: Any = 0.0
    true_share: Any = 1.0
    count_precision: Any = 0.0

    def likelihoods(self, tags: Tags) -> tuple[Probabilities, Probabilities]:
        """p(s|y=0) and p(s|y=1) for each cell. Any further noise model starts here."""
        xp = _namespace(tags)
        return (
            xp.where(tags, self.false_rate + TINY, 1 - self.false_rate),
            xp.where(tags, 1 - self.miss_rate, self.miss_rate + TINY),
        )


def sigmoid(logits: Float[ArrayLike, "*shape"]) -> Float[Any, "*shape"]:
    return 1 / (1 + _odds_against(logits))


def log_likelihood(noise: Noise, logits: Logits, tags: Tags, known: Any = 0.0) -> Logits:
    """log p(s|x) for each cell, with y summed out; log p(y|x) where y is `known`."""
    xp = _namespace(logits)
    if_false, if_true = noise.likelihoods(tags)
    against = _odds_against(logits)
    of_tags = xp.log((if_false * against + if_true) / (1 + against))
    return xp.where(known > 0, (known - 2) * logits - xp.log1p(against), of_tags)


def posterior(noise: Noise, logits: Logits, tags: Tags, known: Any = 0.0) -> Probabilities:
    """The q(y=1|x,s) that maximises the bound, less a penalty on unusual counts.

    By Bayes' rule its odds are the predictor's times the likelihood ratio of the tag. The penalty,
    (expected true tags − Σq)² / (2 · variance), shifts the log-odds of all a row's tags alike.
    """
    xp = _namespace(logits)
    if_false, if_true = noise.likelihoods(tags)
    against = _odds_against(logits) * (if_false / if_true)
    tagged = xp.astype(tags, against.dtype)
    count = tagged.sum(-1, keepdims=True)
    expected = xp.clip(noise.true_base + noise.true_share * count, 0, count)
    precision = noise.count_precision / xp.maximum(count, 1)
    shift = 0 * count
    for _ in range(_NEWTON_STEPS):
        belief = tagged * observe(1 / (1 + against * xp.exp(-shift)), known)
        slope = precision * (expected - belief.sum(-1, keepdims=True)) - shift
        curvature = precision * (belief * (1 - belief)).sum(-1, keepdims=True) + 1
        shift = shift + xp.clip(slope / curvature, -_LARGEST_NEWTON_STEP, _LARGEST_NEWTON_STEP)
    return observe(1 / (1 + against * xp.where(tags, xp.exp(-shift), 1)), known)


def observe(belief: Probabilities, known: Any) -> Probabilities:
    """`belief` with the known labels put in.

    `known` is 1 + y where y is given and 0 elsewhere, so that it can be stored as a sparse matrix.
    """
    return _namespace(belief).where(known > 0, known - 1, belief)


def exact_elbo(noise: Noise, logits: Logits, tags: Tags, belief: Probabilities) -> Elbo:
    """Eq. 3 in closed form, for q(y=1|x,s) = `belief`.

    A verified label is a belief of 0 or 1, and its term is then log p(s, y|x).
    """
    xp = _namespace(logits)
    q: Any = belief
    if_false, if_true = noise.likelihoods(tags)
    reconstruction = ((1 - q) * xp.log(if_false) + q * xp.log(if_true)).sum(-1)
    entropy = -q * xp.log(q + TINY) - (1 - q) * xp.log(1 - q + TINY)
    kl = (_softplus(logits) - q * logits - entropy).sum(-1)
    return Elbo(reconstruction - kl, reconstruction, kl)


def _odds_against(logits: Any) -> Any:
    return _namespace(logits).exp(-logits.clip(-40, 40))


def _softplus(logits: Any) -> Any:
    return _namespace(logits).logaddexp(logits, 0)


def _namespace(array: Any) -> Any:
    return array.__array_namespace__()
