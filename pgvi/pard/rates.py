"""Learn the noise model, and calibrate the predictor, from logits of rows that it never saw.

Tags alone identify noise only through anchors: cells where the predictor is surest. The tags on
cells that are surely false are false, and the gaps among those that are surely true are misses.
"""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from pgvi.pard.noise import Noise, sigmoid

Cells = Float[np.ndarray, "rows labels"]
Tags = Bool[np.ndarray, "rows labels"]


class Kind(NamedTuple):
    """Which errors the tags may have, and the least share of true labels taken to be missing."""

    false_tags: bool
    missing_tags: bool
    least_missing: float = 0.0
    # Past this rate on the anchors, noise is believed without other evidence.
    plain_false_rate: float = 0.4


KINDS = {
    "false": Kind(True, False),
    "missing": Kind(False, True, 0.05),
    "single": Kind(False, True, 1 / 3),
    "two-sided": Kind(True, True, 0.02, plain_false_rate=0.2),
}

_ANCHOR_SHARE = 0.3  # of a label's untagged share of rows
# A label's gap is how much oftener it is tagged than on its anchors. Twice as many anchors narrow
# it by some share: by at least this if the tags are clean but hard to predict.
_CLEAN_NARROWING = 0.2
_IMPURITY_GAIN = 2.5  # from that share to the share by which pure anchors would widen the gap
_PREDICTED_GAP_ERROR = 0.45  # relative
# Too high a false rate does more harm than too low, so impure anchors lower it by these errors.
_CAUTION = 1.0
_LEAST_FALSE_SHARE = 0.02
_MOST_MISSING = 0.8
# Nats by which false tags must explain the held-out tags better than no noise, to be half believed.
_EVIDENCE_FOR_NOISE = 2.0
_COUNT_PRECISION = 8.0
_BIAS_SPREAD = 0.5
_SLOPE_SPREAD = 0.5


class Calibration(NamedTuple):
    """Logits are `slopes` · covariates + `bias`; the first covariate is the predictor's logit."""

    slopes: np.ndarray
    bias: np.ndarray
    log_likelihood: float

    def __call__(self, *covariates: np.ndarray) -> np.ndarray:
        pairs = zip(self.slopes, covariates, strict=True)
        return sum((slope * covariate for slope, covariate in pairs), self.bias)


def calibrate(noise: Noise, tags: np.ndarray, *covariates: np.ndarray) -> Calibration:
    """Maximise the likelihood of the `tags`, which may be fractions, by Fisher scoring."""
    means = np.stack([covariate.mean(0) for covariate in covariates])
    centred = np.stack(covariates) - means[:, None]
    usual = np.eye(len(covariates), dtype=np.float32)[0]
    slopes, shift = usual.copy(), np.zeros_like(means[0])
    floor = np.float32(noise.false_rate)
    span = np.float32(1 - noise.miss_rate) - floor
    for _ in range(8):
        true = sigmoid(np.tensordot(slopes, centred, 1) + means[0] + shift)
        tagged = np.clip(floor + span * true, 1e-6, 1 - 1e-6)
        change = span * true * (1 - true)
        ratio = change / (tagged * (1 - tagged))
        residual, weight = ratio * (tags - tagged), ratio * change
        # The biases are eliminated first: each is coupled only to the slopes.
        weighted = centred * weight
        coupling, own = weighted.sum(1), weight.sum(0) + _BIAS_SPREAD**-2
        pull = residual.sum(0) - shift / _BIAS_SPREAD**2
        curvature = np.tensordot(weighted, centred, ((1, 2), (1, 2))) - coupling / own @ coupling.T
        gradient = np.tensordot(centred, residual, 2) - (slopes - usual) / _SLOPE_SPREAD**2
        curvature += np.eye(len(slopes)) / _SLOPE_SPREAD**2
        step = np.linalg.solve(curvature, gradient - coupling @ (pull / own)).clip(-0.5, 0.5)
        slopes += step
        shift += np.clip((pull - step @ coupling) / own, -1, 1)
        if np.abs(step).max() < 3e-3:
            break
    total = np.sum(tags * np.log(tagged) + (1 - tags) * np.log1p(-tagged), dtype=np.float64)
    return Calibration(slopes, means[0] + shift - slopes @ means, float(total))


def from_anchors(kind: Kind, logits: Cells, tags: Tags, tags_per_row: float | None) -> Noise:
    """The noise that the held-out logits of a predictor of the tags point to."""
    frequency = tags.mean(0)
    false_rate, miss_rate, true_share = np.zeros_like(frequency), 0.0, 1.0
    if kind.false_tags:
        false_rate, true_share, flatness = _false_rates(logits, tags)
        if tags_per_row is None or kind.missing_tags:
            false_rate *= _chance_of_noise(kind, logits, tags, false_rate, flatness)
        least = _LEAST_FALSE_SHARE * np.minimum(frequency.mean(), 4 * frequency)
        false_rate = np.maximum(false_rate, least)
    if kind.missing_tags:
        miss_rate = max(min(_miss_rate(logits, tags), _most_missing(tags)), kind.least_missing)
    noise = _consistent(Noise(false_rate, miss_rate), frequency)
    if tags_per_row is not None:
        noise = _with_count(kind, noise, frequency, tags_per_row)
    return _with_competition(noise, frequency, true_share)


def from_beliefs(kind: Kind, belief: Cells, tags: Tags) -> Noise:
    """The rates that maximise the bound for q(y=1|x,s) = `belief`, each drawn toward the mean."""
    frequency = tags.mean(0)

    def rate(errors: np.ndarray, chances: np.ndarray) -> np.ndarray:
        pooled = errors.sum() / (chances.sum() + 1)
        return (errors.sum(0) + 10 * pooled) / (chances.sum(0) + 10)

    false_rate = rate((1 - belief) * tags, 1 - belief) * kind.false_tags
    miss_rate = rate(belief * ~tags, belief) * kind.missing_tags
    noise = _consistent(Noise(false_rate, miss_rate), frequency)
    deviation = tags.sum(1) - frequency.sum()
    share = deviation @ (belief * tags).sum(1) / (deviation @ deviation + 1)
    return _with_competition(noise, frequency, float(np.clip(share, 0, 1)))


def prevalence(noise: Noise, frequency: np.ndarray) -> np.ndarray:
    """How often each label is true, if it is tagged with this `frequency`."""
    return np.clip((frequency - noise.false_rate) / (1 - noise.false_rate - noise.miss_rate), 0, 1)


def _chance_of_noise(
    kind: Kind, logits: Cells, tags: Tags, false_rate: np.ndarray, flatness: float
) -> float:
    """Whether the anchors' tags are false, rather than true ones that a weak predictor missed.

    Any of three signs will do: they are very many, their rate has a flat floor, or a floor explains
    the tags better.
    """
    log_odds = max(30 * (false_rate.mean() - kind.plain_false_rate), 2 * (flatness - 2))
    without = functools.cache(lambda: calibrate(Noise(), tags, logits).log_likelihood)
    for share in (0.6, 0.3):  # a floor must lie under the rate of the emptiest rows
        if log_odds < 4 and false_rate.any():
            evidence = calibrate(Noise(share * false_rate), tags, logits).log_likelihood - without()
            log_odds = max(log_odds, 2 * (evidence - _EVIDENCE_FOR_NOISE))
    return float(sigmoid(np.array(log_odds)))


def _false_rates(logits: Cells, tags: Tags) -> tuple[np.ndarray, float, float]:
    """Each label's rate of false tags, and how many true tags each further tag in a row adds.

    Last, by how many standard errors the gap narrows less than it would on clean tags.
    """
    rates, varying = np.zeros(tags.shape[1]), tags.any(0) & ~tags.all(0)
    if not varying.any():
        return rates, 1.0, 0.0
    counts = np.broadcast_to(tags.sum(1, keepdims=True), (len(tags), varying.sum()))
    logits, tags = logits[:, varying], tags[:, varying]
    frequency, chances, others = tags.mean(0), sigmoid(logits), counts - tags
    sizes = np.ceil(_ANCHOR_SHARE * (1 - frequency) * len(tags)).astype(int)
    ordered, labels = np.sort(logits, axis=0), np.arange(len(sizes))
    anchors, wider = (logits <= ordered[size - 1, labels] for size in (sizes, 2 * sizes))

    def gap(values: np.ndarray, cells: Tags) -> np.ndarray:
        # Anchors lie mostly in rows with few other tags, which may have fewer false ones too.
        usual = max((others.mean() + 0.1) / (others.mean(where=cells) + 0.1), 1)
        return values.mean(0) - usual * values.mean(0, where=cells)

    # Counted gaps are unbiased but noisy, so they are drawn toward the predictor's own.
    counted, predicted = gap(tags, anchors), np.maximum(gap(chances, anchors), 1e-6)
    predicted *= max(counted.mean(), 1e-6) / predicted.mean()
    on_anchors = tags.mean(0, where=anchors)
    chance = (on_anchors * (1 - on_anchors) + 1 / sizes) / sizes
    trust = 1 / (1 + chance / (_PREDICTED_GAP_ERROR * np.maximum(predicted, predicted.mean())) ** 2)
    gaps = np.maximum(predicted + trust * (counted - predicted), 0)
    # Some anchors are true: about as many as the next band of cells has more.
    narrowing = 1 - gap(tags, wider).mean() / predicted.mean()
    flatness = (_CLEAN_NARROWING - max(narrowing, 0)) * predicted.sum() / np.sqrt(chance.sum() / 2)
    impurity = np.clip(_IMPURITY_GAIN * narrowing, 0, 1)
    gaps += impurity * (gaps + _CAUTION * np.sqrt(chance.mean()))
    own = frequency - gaps

    # A label keeps its own rate only as far as the rates differ by more than their errors.
    error = trust * chance + (0.06 + impurity / 3) ** 2 * (gaps.mean() ** 2 + gaps**2)
    common = np.average(own, weights=1 / (error + np.median(error)))
    between = max(np.mean((own - common) ** 2 - 2 * error), 0)
    rates[varying] = np.maximum(common + (own - common) * between / (between + error), 0)

    # The anchors' rate rises with a row's count of tags as far as the further tags are false.
    deviation = counts[anchors] - counts.mean(where=anchors)
    rise = deviation @ tags[anchors] / (deviation @ deviation + 1)
    true_rate = max(frequency.mean() - common, 0) / max(1 - common, 1e-3)
    purity = max((1 - common) / (1 + impurity), 0.3)
    true_share = (1 - rise * len(frequency) * (1 - true_rate)) / purity
    return rates, float(np.clip(true_share, 0, 1)), float(flatness)


def _most_missing(tags: Tags) -> float:
    """The most misses that the rows without a tag allow, since no more rows can be truly empty."""
    shares = np.bincount(tags.sum(1)) / len(tags)
    if shares[0] < 0.05:
        return 1.0  # such rows are often left out of a table
    miss_rates = np.linspace(0, _MOST_MISSING, 81)
    truly_empty = np.polyval(shares[:16][::-1], miss_rates / (miss_rates - 1))
    return float(min(miss_rates[truly_empty < 0.04 * shares[0]], default=1.0))


def _miss_rate(logits: Cells, tags: Tags) -> float:
    """The share without a tag among the surest cells, of which chance decides how many to take."""
    order = np.argsort(-logits, axis=None)[: max(1, tags.sum())]
    taken = np.arange(1, len(order) + 1)
    found = np.cumsum(tags.ravel()[order]) / taken
    return float(1 - found[np.argmax(found - 1.5 / np.sqrt(taken))])


def _consistent(noise: Noise, frequency: np.ndarray) -> Noise:
    """Rates that leave every label some true tags, and that could give its frequency."""
    false_rate = np.minimum(noise.false_rate, 0.9 * frequency)
    room = np.minimum(_MOST_MISSING * (1 - false_rate), 1 - frequency)
    return noise._replace(false_rate=false_rate, miss_rate=np.minimum(noise.miss_rate, room))


def _with_count(kind: Kind, noise: Noise, frequency: np.ndarray, tags_per_row: float) -> Noise:
    """Move one rate, by bisection, until a row has `tags_per_row` true labels on average."""
    too_many = prevalence(noise._replace(miss_rate=0.0), frequency).sum() > tags_per_row

    def moved(amount: float) -> Noise:
        if kind.false_tags and (too_many or not kind.missing_tags):
            rate = np.maximum(noise.false_rate - amount, 1e-3 * frequency)
            return noise._replace(false_rate=np.minimum(rate, 0.98 * frequency), miss_rate=0.0)
        return noise._replace(
            miss_rate=np.clip(amount, 1e-3, 1 - frequency) * (1 - noise.false_rate)
        )

    low, high = -1.0, 0.999
    for _ in range(30):
        middle = (low + high) / 2
        enough = prevalence(moved(middle), frequency).sum() > tags_per_row
        low, high = (low, middle) if enough else (middle, high)
    return moved(high)


def _with_competition(noise: Noise, frequency: np.ndarray, true_share: float) -> Noise:
    """Tags compete more as more of them are false; nearly clean ones are judged one by one."""
    count = max(frequency.sum(), 1e-9)
    true = np.sum(prevalence(noise, frequency) * (1 - noise.miss_rate))
    precision = _COUNT_PRECISION * min(1, 2 * (1 - true / count)) ** 2
    return noise._replace(
        true_base=true - true_share * count, true_share=true_share, count_precision=precision
    )
