"""p(x | y): a categorical distribution over a codebook of observations, one for each class.

Unlike the evidence network it learns from every site, labelled or not, and it looks at one site
only, so it places a boundary exactly where the network's windows blur it.
"""

import numpy as np
from jaxtyping import Float, Float32, Int, UInt8

CODES = 64
_LLOYD_STEPS = 8
_CHUNK_SITES = 1 << 13
# Sites' worth of the overall distribution that every class starts with.
_PRIOR_SITES = 64
# The share of a class's observations that may look like anything.
_STRAY = 0.02


def encode(
    codebook: Float32[np.ndarray, "codes channels"], signal: Float32[np.ndarray, "channels sites"]
) -> UInt8[np.ndarray, " sites"]:
    """The nearest code at each site, or `CODES` where a channel is missing."""
    codes = np.empty(signal.shape[1], np.uint8)
    lengths = (codebook**2).sum(axis=1) / 2
    for start in range(0, len(codes), _CHUNK_SITES):
        chunk = slice(start, start + _CHUNK_SITES)
        codes[chunk] = (lengths - signal[:, chunk].T @ codebook.T).argmin(axis=1)
    codes[np.isnan(signal).any(axis=0)] = CODES
    return codes


def fit_codebook(
    sample: Float32[np.ndarray, "channels sites"], rng: np.random.Generator
) -> Float32[np.ndarray, "codes channels"]:
    """A few steps of k-means."""
    sample = np.nan_to_num(sample)
    codebook = sample.T[rng.integers(sample.shape[1], size=CODES)]
    for _ in range(_LLOYD_STEPS):
        members = np.eye(CODES, dtype=np.float32)[encode(codebook, sample)].T
        sizes = members.sum(axis=1, keepdims=True)
        codebook = np.where(sizes > 0, members @ sample.T / np.maximum(sizes, 1), codebook)
    return codebook


def fit_log_ratios(
    codes: UInt8[np.ndarray, " sites"] | Int[np.ndarray, " sites"],
    posterior: Float[np.ndarray, "classes sites"],
) -> Float32[np.ndarray, "classes codes_and_missing"]:
    """log p(code | class) / p(code) that maximises the ELBO under q = `posterior`; 0 if missing."""
    counts = np.stack([np.bincount(codes, weights, CODES + 1)[:CODES] for weights in posterior])
    overall = (counts.sum(axis=0) + 1) / (counts.sum() + CODES)
    counts += _PRIOR_SITES * overall
    ratios = counts / counts.sum(axis=1, keepdims=True) / overall
    return np.pad(np.log(_STRAY + (1 - _STRAY) * ratios), ((0, 0), (0, 1))).astype(np.float32)
