"""p(x | y), twice over: a histogram for each class, and an autoregression for each class.

Unlike the trees they learn from every site, labelled or not, and they look at one site only, so
they place a boundary exactly where the trees' windows blur it. The histogram has any shape. The
autoregression, p(x | y, earlier x) as in a pairwise chain, sees rhythm, texture and correlation.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, UInt8

from pgvi.tmc.labeler.features import shifted
from pgvi.tmc.loops import fold

_CODES = 64
_LLOYD_STEPS = 8
_CHUNK_SITES = 1 << 13
# Sites' worth of the overall distribution that every class starts with.
_PRIOR_SITES = 64
# The share of a class's observations that may look like anything.
_STRAY = 0.02
# The earlier sites, most telling first. As many are read as make _REGRESSORS numbers.
_EARLIER = {
    1: ((-1,), (-2,), (-4,), (-8,), (-3,), (-6,), (-12,), (-16,)),
    2: ((0, -1), (-1, 0), (-1, -1), (-1, 1), (0, -2), (-2, 0)),
}
_REGRESSORS = 18
_DEGREES_OF_FREEDOM = 8
_NOISE_FLOOR = 1e-4
_NEGLIGIBLE = 1e-3
# No single site counts for more than this many nats against a class.
_LARGEST_SURPRISE = 6.0

# "log_ratios" (classes, codes), "whitening" (classes, components, inputs), "log_scale" (classes,)
Emission = dict[str, Any]


class Observations(NamedTuple):
    """Each site's code, and its inputs: a one, then the earlier sites' components and its own."""

    codes: Any  # (sites,)
    inputs: Any  # (inputs, sites)


def encode(
    codebook: Float32[np.ndarray, "codes channels"], signal: Float32[np.ndarray, "channels sites"]
) -> UInt8[np.ndarray, " sites"]:
    """The nearest code at each site."""
    codes = np.empty(signal.shape[1], np.uint8)
    lengths = (codebook**2).sum(axis=1) / 2
    for start in range(0, len(codes), _CHUNK_SITES):
        chunk = slice(start, start + _CHUNK_SITES)
        codes[chunk] = (lengths - signal[:, chunk].T @ codebook.T).argmin(axis=1)
    return codes


def fit_codebook(
    sample: Float32[np.ndarray, "channels sites"], rng: np.random.Generator
) -> Float32[np.ndarray, "codes channels"]:
    """A few steps of k-means."""
    sample = np.nan_to_num(sample)
    codebook = sample.T[rng.integers(sample.shape[1], size=_CODES)]
    for _ in range(_LLOYD_STEPS):
        members = np.eye(_CODES, dtype=np.float32)[encode(codebook, sample)].T
        sizes = members.sum(axis=1, keepdims=True)
        codebook = np.where(sizes > 0, members @ sample.T / np.maximum(sizes, 1), codebook)
    return codebook


def lagged(
    components: Float32[np.ndarray, "components *grid"],
) -> Float32[np.ndarray, "inputs *grid"]:
    """The autoregression's inputs at each site."""
    offsets = _EARLIER[components.ndim - 1][: _REGRESSORS // len(components)]
    earlier = [shifted(components, offset) for offset in offsets]
    return np.concatenate([np.ones_like(components[:1]), *earlier, components])


def fit(
    seen: Observations, posterior: Float[np.ndarray, "classes sites"], components: int
) -> Emission:
    """What maximises the ELBO under q = `posterior`, with priors that pool the classes."""
    counts = np.stack([np.bincount(seen.codes, weights, _CODES) for weights in posterior])
    overall = (counts.sum(axis=0) + 1) / (counts.sum() + _CODES)
    counts = counts + _PRIOR_SITES * overall
    ratios = counts / counts.sum(axis=1, keepdims=True) / overall

    inputs = seen.inputs.astype(float)
    # Most sites surely belong to another class, and leaving them out saves most of the work.
    members = (
        (inputs[:, weights > _NEGLIGIBLE], weights[weights > _NEGLIGIBLE]) for weights in posterior
    )
    moments = np.stack([own * weights @ own.T for own, weights in members])
    moments += _PRIOR_SITES * (moments.sum(axis=0) + np.eye(len(inputs))) / (posterior.sum() + 1)
    moments = moments / moments[:, :1, :1] + _NOISE_FLOOR * np.eye(len(inputs))
    # The last rows of the inverse Cholesky factor turn the inputs into white residuals.
    whitening = np.linalg.inv(np.linalg.cholesky(moments))[:, -components:]
    emission = {
        "log_ratios": np.log(_STRAY + (1 - _STRAY) * ratios),
        "whitening": whitening,
        "log_scale": np.log(np.diagonal(whitening[..., -components:], 0, 1, 2)).sum(axis=1),
    }
    return {name: values.astype(np.float32) for name, values in emission.items()}


def log_likelihoods(emission: Emission, seen: Observations) -> Float[Array, "2 classes sites"]:
    """Under the histogram and the autoregression, each up to a constant for each site."""

    def autoregressive(own: tuple[Array, Array]) -> Array:
        squares = fold(jnp.add, (own[0] @ seen.inputs) ** 2, 0)[0]
        power = (_DEGREES_OF_FREEDOM + len(own[0])) / 2  # Student's t, which forgives outliers
        return own[1] - power * jnp.log1p(squares / _DEGREES_OF_FREEDOM)

    density = jax.lax.map(autoregressive, (emission["whitening"], emission["log_scale"]))
    density = jnp.maximum(density - fold(jnp.maximum, density, 0), -_LARGEST_SURPRISE)
    return jnp.stack([jnp.asarray(emission["log_ratios"])[:, seen.codes], density])
