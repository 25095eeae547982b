"""The default method: variational EM in up to three rounds, each cross-fitted.

1. Take the tags at their word, and read the noise off the held-out logits.
2. If there is noise, train again under it. This gives each tag's probability, which any verified
   labels then correct.
3. Train the predictor on those probabilities, which also draw on each row's other tags.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import logit

from pgvi.pard import crossfit, rates, verdicts
from pgvi.pard.context import Companions, Summary
from pgvi.pard.members import Members, Params
from pgvi.pard.noise import Noise, observe, posterior, sigmoid

# The noise model and the calibration are learnt from a sample of at most this many cells and rows.
_SAMPLE_CELLS = 1 << 22
_SAMPLE_ROWS = 20_000
_NEARLY_CLEAN = 0.05
SMALLEST_STORED = 0.01
_PLANNED_SUGGESTIONS = 200
_SUGGESTION_POOL = 4000
_LEAST_DOUBT = 0.1


class Cleaned(NamedTuple):
    """A fitted model. p(y=1|x) is the sigmoid of `slope` × the members' mean logit + `bias`."""

    params: Params
    slope: float
    bias: np.ndarray
    threshold: float  # as many held-out probabilities exceed it as there are true labels
    noise: Noise
    posterior: scipy.sparse.csr_array  # without the untagged cells under SMALLEST_STORED
    suggestions: np.ndarray  # the rows with something to verify, the most useful first
    history: dict[str, np.ndarray]  # of the last round


def clean(
    members: Members,
    features: Any,
    tags: scipy.sparse.csr_array,
    known: scipy.sparse.csr_array,
    rng: np.random.Generator,
    *,
    kind: rates.Kind,
    tags_per_row: float | None = None,
    progress: bool = False,
) -> Cleaned:
    """Learn the predictor and the noise from boolean `tags`; `known` is 1 + y where verified."""
    count = tags.shape[0]
    rows = crossfit.Rows(features, tags, crossfit.folds(members, features, rng))
    judge = _Judge(members, rows, known, kind, tags_per_row, rng)
    stage, frequency = crossfit.start(members, rng, features), tags.sum(0) / count

    def train(title: str, noise: Noise, known: Any, prevalence: np.ndarray) -> None:
        nonlocal stage
        seed, bar = int(rng.integers(2**31)), progress and title
        stage = crossfit.train(members, stage, rows, known, noise, prevalence, seed, progress=bar)
        judge.consult(stage.predictor)

    train("learning the tags", Noise(), known * 0, frequency)
    noise = rates.from_anchors(kind, judge.logits, judge.tags, tags_per_row)
    if known.nnz:
        judge.learn(noise)
        if any(each.justified[1].mean() > 0.75 for each in judge.corrections.values()):
            noise = rates.from_beliefs(kind, judge.belief, judge.tags)
    prevalence = rates.prevalence(noise, frequency)
    errors = np.sum((1 - prevalence) * noise.false_rate + prevalence * noise.miss_rate)
    is_noisy = errors > _NEARLY_CLEAN * frequency.sum()
    if is_noisy:
        train("separating the noise", noise, known, prevalence)
    judge.learn(noise)
    beliefs, suggestions = judge.all_rows()
    noise = rates.from_beliefs(kind, judge.belief, judge.tags)
    if is_noisy or known.nnz:
        targets = beliefs.copy()
        targets.data += 1
        train("learning the labels", noise, targets, beliefs.sum(0) / count)
        calibration = rates.calibrate(Noise(), judge.belief, judge.logits)
    else:
        calibration = rates.calibrate(judge.noise, judge.tags, judge.logits)
    scores = calibration(judge.logits)
    shift = _shift_to_total(scores, judge.belief.sum())
    threshold = float(sigmoid(np.quantile(scores + shift, 1 - judge.belief.mean())))
    slope, bias = float(calibration.slopes[0]), calibration.bias + np.float32(shift)
    return Cleaned(
        stage.predictor, slope, bias, threshold, noise, beliefs, suggestions, stage.history
    )


class _Judge:
    """The E-step: q(y|x,s) for training rows, from the members that never trained on them."""

    def __init__(
        self,
        members: Members,
        rows: crossfit.Rows,
        known: scipy.sparse.csr_array,
        kind: rates.Kind,
        tags_per_row: float | None,
        rng: np.random.Generator,
    ) -> None:
        self.members, self.rows, self.known = members, rows, known
        self.kind, self.tags_per_row = kind, tags_per_row
        count, labels = rows.tags.shape
        most = min(_SAMPLE_ROWS, max(500, _SAMPLE_CELLS // labels))
        self.sample = np.sort(rng.permutation(count)[:most])
        self.verified = np.sort(rng.permutation(np.flatnonzero(np.diff(known.indptr)))[:most])
        self.tags = rows.tags[self.sample].toarray()
        self.mean_count = np.float32(rows.tags.nnz / count)
        # With one tag a row, or few labels, the other tags give away the tag but not its truth.
        counts = np.diff(rows.tags.indptr)
        self.has_company = labels > 3 and np.mean(counts[counts > 0] > 1) > 0.1
        self.companions = Companions.of(rows.tags)
        few = max(64, _SAMPLE_CELLS // np.prod(rows.features.shape[1:]))
        few = _SUGGESTION_POOL if scipy.sparse.issparse(rows.features) else few
        some = crossfit.spread_out(count, min(few, _SUGGESTION_POOL))
        self.summaries = Summary.of_tags(self.tags), Summary.of_features(rows.features[some])

    def consult(self, params: Params) -> None:
        """Judge by these members from now on, and set `logits` for the sample."""
        self.held_out = crossfit.HeldOut(self.members, params, self.rows)
        self.logits = self.held_out(self.sample)

    def learn(self, noise: Noise) -> None:
        """Fit the calibration and the corrections, and set `belief` for the sample."""
        self.noise = Noise(*map(np.float32, noise))
        self.shift, self.corrections = 0.0, {}
        support = self._support(self.tags)
        self.calibration = rates.calibrate(noise, self.tags, self.logits, support)
        design = self._design(self.sample)
        if self.tags_per_row is not None:
            doubtful = self._doubtful(self.tags)
            total = self.tags_per_row * len(self.sample) - np.sum(self.tags & ~doubtful)
            self.shift = _shift_to_total(design.logits[doubtful], total)
            design = design._replace(logits=design.logits + np.float32(self.shift))
        checked = self._design(self.verified) if len(self.verified) else design
        known = self.known[self.verified].toarray()
        tags = self.rows.tags[self.verified].toarray()
        for tagged in (True, False):
            cells, verified = self.tags == tagged, (known > 0) & (tags == tagged)
            if (verified & self._doubtful(tags)).any() and cells.any():
                centres = np.array([x[cells].mean() for x in (design.logits, *design.covariates)])
                correction = verdicts.fit_correction(checked, verified, known - 1, centres)
                in_whole_rows = verified[known.all(1)].sum() > verified.sum() / 2
                evidence = checked.logits[verified], known[verified] - 1, bool(in_whole_rows)
                justified = verdicts.justified(design.logits[cells], *evidence)
                self.corrections[tagged] = correction._replace(justified=justified)
        self.belief = self._belief(design, self.sample)

    def all_rows(self) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        """Every row's posterior, and the order in which to verify rows."""
        count, parts, doubts = self.rows.tags.shape[0], [], []
        for block in crossfit.blocks(count, self.members, self.rows.features):
            chosen = np.arange(block.start, block.stop)
            belief = self._belief(self._design(chosen, bool(self.corrections)), chosen)
            tags, verified = self.rows.tags[block].toarray(), self.known[block].toarray() > 0
            stored = tags | verified | (belief >= SMALLEST_STORED)
            offsets = np.concatenate([[0], stored.sum(1).cumsum()]).astype(np.int32)
            columns = (np.flatnonzero(stored) % stored.shape[1]).astype(np.int32)
            parts.append(scipy.sparse.csr_array((belief[stored], columns, offsets), belief.shape))
            doubts.append(np.sum(belief * (1 - belief) + 1e-6 * ~verified, axis=1))
        doubt = np.concatenate(doubts)
        by_doubt = np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt)]
        planned = self._plan()
        order = np.concatenate([planned, by_doubt[~np.isin(by_doubt, planned)]])
        return scipy.sparse.vstack(parts, format="csr"), order.astype(np.int32)

    def _plan(self) -> np.ndarray:
        pool = self.sample[crossfit.spread_out(len(self.sample), _SUGGESTION_POOL)]
        pool = np.union1d(pool, self.verified)
        design, tags = self._design(pool), self.rows.tags[pool].toarray()
        belief = self._belief(design, pool, observed=False)
        # Until verdicts say otherwise, even a confident tag may be wrong in a systematic way.
        doubt = np.maximum(
            belief * (1 - belief), np.float32(_LEAST_DOUBT) * tags * self.kind.false_tags
        )
        verified = self.known[pool].toarray() > 0
        correction = self.corrections.get(self.kind.false_tags)
        variances = correction.variances if correction else None
        count = _PLANNED_SUGGESTIONS
        return pool[verdicts.most_informative(design, variances, doubt, verified, count)]

    def _design(self, chosen: np.ndarray, whole: bool = True) -> verdicts.Design:
        tags = self.rows.tags[chosen].toarray()
        support = self._support(tags)
        held_out = self.held_out(chosen)
        prior = self.calibration(held_out, support)
        logits = logit(posterior(self.noise, prior, tags)).clip(-12, 12)
        if not whole:
            return verdicts.Design(logits + np.float32(self.shift), [], [])
        count = np.log1p(tags.sum(1, keepdims=True), dtype=np.float32)
        rivals = (prior * tags).sum(1, keepdims=True) / np.maximum(np.expm1(count), 1)
        covariates = [support, *self.companions.dragging(tags), prior - rivals, count + 0 * prior]
        blocks = crossfit.blocks(len(chosen), self.members, self.rows.features)
        features = [self.summaries[1](self.rows.features[chosen[block]]) for block in blocks]
        of_tags = np.column_stack([self.summaries[0](tags), count - np.log1p(self.mean_count)])
        groups = [of_tags, np.concatenate(features), self.summaries[0](sigmoid(held_out))]
        return verdicts.Design(logits + np.float32(self.shift), covariates, groups)

    def _belief(self, design: verdicts.Design, chosen: np.ndarray, observed: bool = True) -> Any:
        tags, logits = self.rows.tags[chosen].toarray(), design.logits
        for tagged, correction in self.corrections.items():
            logits = np.where(tags == tagged, correction(design), logits)
        belief = np.where(self._doubtful(tags), sigmoid(logits), tags)
        return observe(belief, self.known[chosen].toarray()) if observed else belief

    def _support(self, tags: np.ndarray) -> np.ndarray:
        return self.companions.support(tags) * self.has_company

    def _doubtful(self, tags: np.ndarray) -> np.ndarray:
        return (tags & self.kind.false_tags) | (~tags & self.kind.missing_tags)


def _shift_to_total(logits: np.ndarray, total: Any) -> float:
    """What to add to `logits` so that their probabilities sum to `total`, within reason."""
    shift = 0.0
    for _ in range(8):
        belief = np.asarray(sigmoid(logits + shift))
        step = float((total - belief.sum()) / (np.sum(belief * (1 - belief)) + 1e-6))
        shift += min(max(step, -1.0), 1.0)
        if abs(step) < 1e-3:
            break
    return shift
