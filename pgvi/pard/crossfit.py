"""Maximise the bound with every row held out by one member, which can then judge its tags."""

import dataclasses
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse
from jaxtyping import Array, Float

from pgvi import batches, training
from pgvi.epochs import Terms
from pgvi.padding import bucket
from pgvi.pard.members import Members, Params, Perceptrons
from pgvi.pard.noise import Noise, exact_elbo, log_likelihood, posterior, sigmoid
from pgvi.sparse import dense

# Up to this many rows × labels, tags are held dense and there are more members.
SMALL_CELLS = 1 << 24
_BLOCK_CELLS = 1 << 18
_VALIDATION_CELLS = 1 << 21
_VALIDATION_ROWS = 8192
_MOST_EPOCHS = 60
_EARLY_EPOCH = 5
_MOST_COPIES = 20
# Under this many weights and logits an epoch, compiling takes longer than training.
_HASTY_WORK = 3e7
_DECAY_HALF_LIFE_EPOCHS = 8
_ROWS_TO_VISIT = 1_500_000
# The score is rounded down to steps of this share, so that a run stops once it only creeps.
# Rows that are scored on the members' own beliefs creep for longer.
_SCORE_STEP, _BELIEVED_SCORE_STEP = 3e-4, 1.5e-3


class Settings(NamedTuple):
    """What changes between rounds and data sets without recompiling."""

    noise: Noise
    base_logits: Any  # each label's starting bias
    learning_rate: Any
    dropout: Any
    decay: Any  # the weight decay at first
    decay_half_life: Any  # in steps
    averaging: Any  # the latest step's share in the running average of the parameters
    score_step: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class CrossFit(training.Problem):
    """Batches are (features, tags, known, fold, starting parameters).

    The parameters are a pair: those being trained, and their running average, which is scored.
    Weight decay starts strong and fades, so stopping early also chooses its strength.
    """

    members: Members

    def init(self, key: Any, batch: Any) -> tuple[Params, Params]:
        return batch[-1], batch[-1]

    def loss(
        self, params: Any, batch: Any, key: Any, hyper: Settings
    ) -> tuple[Float[Array, ""], Terms]:
        features, tags, known, fold, _ = batch
        live, tags, known = params[0], dense(tags) > 0, dense(known)
        outputs, state = self.members.train(live, features, key, hyper.dropout)
        logits = outputs + live["bias"] + hyper.base_logits
        fixed = jax.lax.stop_gradient(logits)
        belief = posterior(hyper.noise, fixed, tags, known)
        taught = (fold != jnp.arange(self.members.count)[:, None])[..., None]
        # The bound's gradient needs no logarithm, so its value is taken on one member alone.
        gradient = (sigmoid(fixed) - belief) * (taught / taught.size)
        bound = exact_elbo(hyper.noise, fixed[0], tags, belief[0])
        terms = {name: jnp.mean(value) for name, value in bound._asdict().items()}
        # The loop carries only parameters, so a module's new state also travels as a gradient.
        old = live.get("state", {})
        change = jax.lax.stop_gradient(optax.tree.sub(old, state))
        return _with_gradient(-terms.pop("value"), (logits, old), (gradient, change)), terms

    def optimizer(self, hyper: Settings) -> optax.GradientTransformation:
        adam = optax.scale_by_adam(b2=0.99)

        def update(gradients: Any, moments: Any, params: Any = None) -> tuple[Any, Any]:
            (live, average), gradient = params, gradients[0]
            steps, moments = adam.update(gradient, moments)
            decay = hyper.decay * 0.5 ** (moments.count / hyper.decay_half_life)
            steps["weights"] = optax.tree.add_scale(steps["weights"], decay, live["weights"])
            steps = optax.tree.scale(-hyper.learning_rate, steps)
            if "state" in steps:
                steps["state"] = optax.tree.scale(-1.0, gradient["state"])
            share = jnp.maximum(hyper.averaging, 4 / (moments.count + 3))
            behind = optax.tree.sub(optax.tree.add(live, steps), average)
            return (steps, optax.tree.scale(share, behind)), moments

        return optax.GradientTransformation(lambda params: adam.init(params[0]), update)  # type: ignore

    def score(self, params: Any, validation: Any, hyper: Settings) -> Float[Array, ""]:
        """The log-likelihood of each row's tags under the member that never trained on it."""
        alone = dataclasses.replace(self.members, count=1)

        def total(member: Any, rows: Any) -> Float[Array, ""]:
            features, tags, known, is_real = batches.take(validation, rows)
            own = self.members.pick(params[1], member)
            logits = (alone.apply(own, features) + own["bias"])[0] + hyper.base_logits
            cells = log_likelihood(hyper.noise, logits, dense(tags) > 0, dense(known))
            return jnp.sum(jnp.sum(cells, axis=1) * is_real)

        rows = jnp.arange(len(validation[-1])).reshape(self.members.count, -1)
        totals = jax.lax.map(lambda pair: total(*pair), (jnp.arange(len(rows)), rows))
        mean = totals.sum() / validation[-1].sum()
        return jnp.floor(mean / hyper.score_step) * hyper.score_step


class Rows(NamedTuple):
    """The training data. `features` gives an array or a CSR matrix when indexed by rows."""

    features: Any
    tags: scipy.sparse.csr_array
    fold: np.ndarray


def folds(members: Members, features: Any, rng: np.random.Generator) -> np.ndarray:
    """The member that holds out each row. Where many rows are copies, they stay together."""
    count = features.shape[0]
    weights = np.random.default_rng(0).random(math.prod(features.shape[1:]))
    parts = (features[block] for block in blocks(count, members, features))
    prints = np.concatenate([(x.reshape(x.shape[0], -1) * weights).sum(1) for x in parts])
    _, first, group, sizes = np.unique(prints, True, True, True)
    # A pattern with very many rows is a common case to learn, not a copied row.
    is_copy = sizes[group] <= min(_MOST_COPIES, count // members.count)
    source = np.where(is_copy, first[group], np.arange(count))
    sources, source = np.unique(source, return_inverse=True)
    fold = (
        rng.permutation(len(sources))[source]
        if len(sources) < 0.9 * count
        else rng.permutation(count)
    )
    return (fold % members.count).astype(np.int32)


class Stage(NamedTuple):
    """Where training stands. A member's logit is its output + params["bias"] + `base_logits`."""

    params: Params
    base_logits: Any
    age: int  # the epochs for which the weight decay has faded
    history: dict[str, np.ndarray]

    @property
    def predictor(self) -> Params:
        """The parameters for `member_logits`."""
        return {**self.params, "bias": self.params["bias"] + self.base_logits}


def start(members: Members, rng: np.random.Generator, features: Any) -> Stage:
    bias = np.zeros((members.count, 1, members.labels), np.float32)
    return Stage({"bias": bias, **members.init(rng, features)}, 0.0, 0, {})


def train(
    members: Members,
    stage: Stage,
    rows: Rows,
    known: scipy.sparse.csr_array,
    noise: Noise,
    prevalence: np.ndarray,
    seed: int,
    *,
    progress: str | bool = False,
) -> Stage:
    """Go on from `stage` under a fixed noise model, until the held-out rows stop gaining."""
    count, labels = rows.tags.shape
    built_in = isinstance(members, Perceptrons)
    batch_size = _batch_size(rows.features.shape) if built_in else 64 if count < 20_000 else 256
    steps = training.steps_per_epoch(count, batch_size)
    prevalence = prevalence.clip(0.1 / count, 1 - 0.1 / count)
    entropy = -np.sum(prevalence * np.log(prevalence) + (1 - prevalence) * np.log1p(-prevalence))
    false_rate, miss_rate = (np.broadcast_to(rate, labels) for rate in noise[:2])
    first_decay = min(3.0, 420 * batch_size**0.5 / count) if built_in else 0.05
    settings = Settings(
        noise=noise._replace(false_rate=false_rate, miss_rate=miss_rate),
        base_logits=np.log(prevalence / (1 - prevalence)),
        learning_rate=0.02 * (batch_size / 256) ** 0.25 if built_in else 3e-3,
        dropout=_dropout(rows.features),
        decay=first_decay * 0.5 ** (stage.age / _DECAY_HALF_LIFE_EPOCHS),
        decay_half_life=_DECAY_HALF_LIFE_EPOCHS * steps,
        averaging=0.04 if built_in else 0.1,
        score_step=entropy * (_BELIEVED_SCORE_STEP if known.nnz >= rows.tags.nnz else _SCORE_STEP),
    )
    settings = jax.tree.map(np.float32, settings)
    matrices = (rows.tags, known)
    if count * labels <= SMALL_CELLS:
        matrices = (rows.tags.toarray(), known.toarray())
    data = (rows.features, *matrices, rows.fold)
    weights = sum(leaf.size for leaf in jax.tree.leaves(stage.params))
    work = steps * (weights + members.count * batch_size * labels)
    run = partial(
        training.fit,
        CrossFit(members=members, batch_size=batch_size, hasty=built_in and work < _HASTY_WORK),
        (*data, training.Whole(stage.params)),
        seed,
        epochs=min(_MOST_EPOCHS, max(1, _ROWS_TO_VISIT // count)),
        validation=_validation(data, members),
        patience=min(max(2, 3000 // count), 12) if built_in else max(3, math.ceil(100 / steps)),
        progress=progress,
    )
    fit, age = run(settings), stage.age
    if built_in and not stage.history and fit.best_epoch <= _EARLY_EPOCH and first_decay > 0.3:
        # So early a stop means that the decay began too weak, or too strong to learn anything.
        for halvings in (-1, 2, 4):
            other = run(settings._replace(decay=settings.decay * np.float32(0.5**halvings)))
            gain = other.score - fit.score
            if gain > 0:
                fit, age = other, halvings * _DECAY_HALF_LIFE_EPOCHS
            if gain > 0 if halvings < 0 else gain < 0:
                break
    return Stage(fit.params[1], settings.base_logits, age + fit.best_epoch, fit.history)


def member_logits(
    members: Members, params: Params, features: Any
) -> Float[np.ndarray, "members rows labels"]:
    return members.apply_on_host(params, features) + params["bias"]


class HeldOut:
    """The logits of chosen training rows, each from the member that never trained on it."""

    def __init__(self, members: Members, params: Params, rows: Rows) -> None:
        self.alone, self.rows = dataclasses.replace(members, count=1), rows
        picked = [members.pick(params, member) for member in range(members.count)]
        self.params = jax.tree.map(np.ascontiguousarray, picked)

    def __call__(self, chosen: np.ndarray) -> Float[np.ndarray, "rows labels"]:
        logits = np.empty((len(chosen), self.alone.labels), np.float32)
        for member, params in enumerate(self.params):
            places = np.flatnonzero(self.rows.fold[chosen] == member)
            for block in blocks(len(places), self.alone, self.rows.features):
                features = self.rows.features[chosen[places[block]]]
                logits[places[block]] = member_logits(self.alone, params, features)[0]
        return logits


def blocks(count: int, members: Members, features: Any) -> Iterator[slice]:
    """Runs of rows that are small enough to make dense."""
    width = max(members.labels, 64, _dense_width(members, features))
    size = max(16, _BLOCK_CELLS >> (width - 1).bit_length())
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


def spread_out(count: int, most: int) -> np.ndarray:
    """Up to `most` of `count` rows, evenly spaced."""
    return np.linspace(0, count - 1, min(count, max(most, 1))).round().astype(int)


def _validation(data: tuple[Any, ...], members: Members) -> Any:
    """As many rows from each member's fold in turn, and whether each is more than padding."""
    *parts, fold = data
    width = max(members.labels, _dense_width(members, parts[0]))
    most = min(_VALIDATION_ROWS, max(256, _VALIDATION_CELLS // width), bucket(len(fold)))
    size = -(-most // members.count)
    chosen, is_real = [], []
    for member in range(members.count):
        own = np.flatnonzero(fold == member)
        chosen.append(np.resize(own[spread_out(len(own), size)], size))
        is_real.append(np.arange(size) < len(own))
    return *(part[np.concatenate(chosen)] for part in parts), np.concatenate(is_real)


def _dense_width(members: Members, features: Any) -> int:
    """What a row's features weigh in memory, in the unit of a label's logit and its temporaries."""
    stays_sparse = scipy.sparse.issparse(features) and isinstance(members, Perceptrons)
    return 0 if stays_sparse else math.prod(features.shape[1:]) // 4


def _batch_size(shape: tuple[int, ...]) -> int:
    """About 16 steps an epoch; on many rows, as few rows as repay updating every weight."""
    wanted = min(bucket(shape[0]) / 12, max(512, shape[1] / 12))
    return 1 << int(np.clip(np.log2(wanted), 4, 12))


def _dropout(features: Any) -> float:
    """Sparse features are hints, the more redundant the more a row has; few may each be vital."""
    if features.shape[1] < 32:
        return 0.0
    if not scipy.sparse.issparse(features):
        return 0.1
    hints = max(features.nnz / features.shape[0], 1)
    return float(np.clip(1 - 18 / hints, 0.35, 0.8))


@jax.custom_vjp
def _with_gradient(value: Any, inputs: Any, gradient: Any) -> Any:
    """`value`, whose derivative with respect to `inputs` is declared to be `gradient`."""
    return value


_with_gradient.defvjp(
    lambda value, inputs, gradient: (value, gradient),
    lambda gradient, scale: (None, optax.tree.scale(scale, gradient), None),
)
