"""A small fit and sweep, for tests that need processes of their own: FOLDER [spread|resumable]."""

import sys
from contextlib import ExitStack
from pathlib import Path

import jax
import numpy as np
import scipy.sparse

import pgvi
from pgvi import pard, training
from pgvi.cli import cluster


def train(sweep=True, epochs=3):
    rng = np.random.default_rng(0)
    features = scipy.sparse.random_array((300, 9), density=0.4, random_state=0).tocsr()
    data = features, rng.random((300, 3)) < 0.5
    problem = pard.Problem(model=pard.Model(3, (), ()), batch_size=30)
    fits = [pard.fit(problem, *data, 0, epochs=epochs)]
    if sweep:
        hypers = training.grid(learning_rate=[1e-3, 1e-2, 3e-2])
        fits += pard.sweep(problem, *data, 0, hypers, epochs=epochs, keep={1: 2})
    leaves = jax.tree.leaves([(fit.params, fit.history) for fit in fits])
    return np.concatenate([leaf.ravel() for leaf in leaves])


if __name__ == "__main__":
    folder, modes = Path(sys.argv[1]), sys.argv[2:]
    with cluster.joined_if("spread" in modes), ExitStack() as stack:
        if "spread" in modes:
            stack.enter_context(pgvi.spread())
        if "resumable" in modes:
            stack.enter_context(pgvi.resumable(folder / "checkpoints", every_seconds=0))
        result = train() if "spread" in modes else train(sweep=False, epochs=400)
        np.savez(folder / f"{jax.process_index()}.npz", result=result, devices=jax.device_count())
