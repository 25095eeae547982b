"""Maximise the bound with every row held out by one member, which can then judge its tags."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse
from jaxtyping import Array, Float

from pgvi import training
from pgvi.epochs import Terms
from pgvi.padding import bucket
from pgvi.pard.members import Members, Params, Perceptrons
from pgvi.pard.noise import Noise, exact_elbo, log_likelihood, observe, posterior_logits, sigmoid
from pgvi.sparse import dense

# Up to this many rows × labels, tags are held dense and there are more members.
SMALL_CELLS = 1 << 24
_BLOCK_CELLS = 1 << 18
_VALIDATION_CELLS = 1 << 21
_VALIDATION_ROWS = 8192
_MOST_EPOCHS = 60
_DECAY_HALF_LIFE_EPOCHS = 8
_ROWS_TO_VISIT = 1_500_000
# The score is rounded down to steps of this share, so that a run stops once it only creeps.
_SCORE_STEP = 3e-4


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
        best = posterior_logits(hyper.noise, jax.lax.stop_gradient(logits), tags, known)
        bound = exact_elbo(hyper.noise, logits, tags, observe(sigmoid(best), known))
        taught = fold != jnp.arange(self.members.count)[:, None]
        terms = {name: jnp.mean(value * taught) for name, value in bound._asdict().items()}
        return _toward(live.get("state", {}), state) - terms.pop("value"), terms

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
        features, tags, known, fold = validation
        logits = self.members.apply(params[1], features) + params[1]["bias"] + hyper.base_logits
        held_out = fold == jnp.arange(self.members.count)[:, None]
        logits = jnp.sum(logits * held_out[..., None], axis=0)
        cells = log_likelihood(hyper.noise, logits, dense(tags) > 0, dense(known))
        mean = jnp.sum(cells.sum(-1) * held_out.any(0)) / held_out.sum()  # type: ignore[union-attr]
        return jnp.floor(mean / hyper.score_step) * hyper.score_step


class Rows(NamedTuple):
    """The training data. `features` gives an array or a CSR matrix when indexed by rows."""

    features: Any
    tags: scipy.sparse.csr_array
    fold: np.ndarray


def train(
    members: Members,
    start: Params,
    rows: Rows,
    known: scipy.sparse.csr_array,
    noise: Noise,
    prevalence: np.ndarray,
    seed: int,
    *,
    progress: str | bool = False,
) -> training.Fit:
    """One round under a fixed noise model. The result's `params` go to `member_logits`."""
    count, labels = rows.tags.shape
    built_in = isinstance(members, Perceptrons)
    batch_size = _batch_size(rows.features.shape) if built_in else 64 if count < 20_000 else 256
    steps = training.steps_per_epoch(count, batch_size)
    prevalence = prevalence.clip(0.1 / count, 1 - 0.1 / count)
    entropy = -np.sum(prevalence * np.log(prevalence) + (1 - prevalence) * np.log1p(-prevalence))
    settings = Settings(
        noise=noise._make(np.broadcast_to(x, labels) if i < 2 else x for i, x in enumerate(noise)),
        base_logits=np.log(prevalence / (1 - prevalence)),
        learning_rate=0.02 * (batch_size / 256) ** 0.25 if built_in else 3e-3,
        dropout=_dropout(rows.features),
        decay=min(3.0, 420 * batch_size**0.5 / count) if built_in else 0.05,
        decay_half_life=_DECAY_HALF_LIFE_EPOCHS * steps,
        averaging=0.04 if built_in else 0.1,
        score_step=_SCORE_STEP * entropy,
    )
    matrices = (rows.tags, known)
    if count * labels <= SMALL_CELLS:
        matrices = (rows.tags.toarray(), known.toarray())
    data = (rows.features, *matrices, rows.fold)
    start = {"bias": np.zeros((members.count, 1, labels), np.float32), **start}
    fit = training.fit(
        CrossFit(members=members, batch_size=batch_size, hasty=built_in and count < 50_000),
        (*data, training.Whole(start)),
        seed,
        jax.tree.map(np.float32, settings),
        epochs=min(_MOST_EPOCHS, max(1, _ROWS_TO_VISIT // count)),
        validation=_validation(data, built_in),
        patience=2 if built_in else max(3, math.ceil(100 / steps)),
        progress=progress,
    )
    params = fit.params[1]
    return fit._replace(
        params={**params, "bias": params["bias"] + np.float32(settings.base_logits)}
    )


def member_logits(
    members: Members, params: Params, features: Any
) -> Float[np.ndarray, "members rows labels"]:
    return members.apply_on_host(params, features) + params["bias"]


def held_out_logits(
    members: Members, params: Params, rows: Rows, chosen: np.ndarray
) -> Float[np.ndarray, "rows labels"]:
    """The logits of the `chosen` rows, each from the member that never trained on it."""
    parts = []
    for block in blocks(len(chosen), members, rows.features):
        logits = member_logits(members, params, rows.features[chosen[block]])
        parts.append(logits[rows.fold[chosen[block]], np.arange(logits.shape[1])])
    return np.concatenate(parts)


def blocks(count: int, members: Members, features: Any) -> Iterator[slice]:
    """Runs of rows that are small enough to make dense."""
    stays_sparse = scipy.sparse.issparse(features) and isinstance(members, Perceptrons)
    width = max(members.labels, 64, 0 if stays_sparse else math.prod(features.shape[1:]) // 4)
    size = max(16, _BLOCK_CELLS >> (width - 1).bit_length())
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


def spread_out(count: int, most: int) -> np.ndarray:
    """Up to `most` of `count` rows, evenly spaced."""
    return np.linspace(0, count - 1, min(count, max(most, 1))).round().astype(int)


def _validation(data: tuple[Any, ...], built_in: bool) -> Any:
    """Some of the rows, padded to a bucket with rows that no member holds out."""
    features, tags = data[:2]
    stays_sparse = scipy.sparse.issparse(features) and built_in
    width = max(tags.shape[1], 0 if stays_sparse else math.prod(features.shape[1:]) // 4)
    chosen = spread_out(tags.shape[0], min(_VALIDATION_ROWS, max(256, _VALIDATION_CELLS // width)))
    padded = np.resize(chosen, bucket(len(chosen)))
    *parts, fold = (part[padded] for part in data)
    return *parts, np.where(np.arange(len(padded)) < len(chosen), fold, -1)


def _batch_size(shape: tuple[int, ...]) -> int:
    """About 16 steps an epoch; on many rows, as few rows as repay updating every weight."""
    wanted = min(bucket(shape[0]) / 12, max(512, shape[1] / 12))
    return 1 << int(np.clip(np.log2(wanted), 4, 12))


def _dropout(features: Any) -> float:
    """Sparse features are mostly redundant hints; in a narrow table each may be essential."""
    if features.shape[1] < 32:
        return 0.0
    return 0.4 if scipy.sparse.issparse(features) else 0.1


def _toward(state: Params, new_state: Params) -> Any:
    """Zero, but with the gradient `state − new_state`: the loop carries only parameters."""
    total = sum(
        jnp.sum(old * jax.lax.stop_gradient(old - new))
        for old, new in zip(jax.tree.leaves(state), jax.tree.leaves(new_state), strict=True)
    )
    return total - jax.lax.stop_gradient(total)
