"""Rows for the triplet Markov chains: training beside PyTorch, smoothing beside dynamax."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from experiments.benchmarks.harness import Row, Side

_PIXELS, _WINDOW, _BATCH = 256 * 256, 64, 64
_PASSES = 8
# The loop's cost per step does not fall with its length, so a part of an image stands for it.
_LOOP_STEPS = 512


def _recording(steps: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A signal whose class is redrawn every 100 steps, and 60% of its labels."""
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=steps // 100 + 1, dtype=np.int32).repeat(100)[:steps]
    signal = np.float32(truth) + rng.standard_normal(steps, np.float32)
    return signal[:, None], np.where(rng.random(steps, np.float32) < 0.6, truth, -1)


def _our_passes() -> Callable[[], Any]:
    from pgvi import tmc, training

    model = tmc.dmtmc(2)
    problem = tmc.Problem(model=model, batch_size=_BATCH)
    data = tmc.training_data(model, *_recording(_PIXELS, 2), _WINDOW)
    return partial(training.fit, problem, data, 0, tmc.default_hyper(model), epochs=_PASSES)


def _torch_pass(steps: int, window: int, batch: int) -> Callable[[], Any]:
    import torch

    from experiments.benchmarks import torch_chains

    values, labels = _recording(steps, 2)
    signal, known = (
        torch.from_numpy(part).reshape(-1, window, part.shape[1]).transpose(0, 1)
        for part in (values, np.eye(3, 2, dtype=np.float32)[labels])
    )
    model = torch_chains.Dmtmc()
    optimizer = torch.optim.Adam(model.parameters(), 0.005, fused=True)
    loss = model.loss_by_steps if batch == 1 else model.loss_in_bulk

    def work() -> None:
        for rows in torch.randperm(steps // window).split(batch):
            torch_chains.update(model, optimizer, loss(signal[:, rows], known[:, rows]))

    return work


def _chain(steps: int, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Initial and transition probabilities, and log-evidence."""
    rng = np.random.default_rng(0)
    transitions = 0.9 * np.eye(classes) + 0.1 * rng.dirichlet(np.ones(classes), classes)
    log_evidence = rng.random((steps, classes), np.float32)
    log_evidence *= -3
    return np.full(classes, 1 / classes, np.float32), transitions.astype(np.float32), log_evidence


def _smoothing(smoother: Callable[..., Any], steps: int, classes: int) -> Callable[[], Any]:
    """Both sides give the log-likelihood and every step's probabilities, and nothing else."""
    import jax

    compiled, chain = jax.jit(smoother), jax.device_put(_chain(steps, classes))
    jax.block_until_ready(chain)
    return lambda: {"log-likelihood per step": jax.block_until_ready(compiled(*chain))[0] / steps}


def _our_smoothing(steps: int, classes: int) -> Callable[[], Any]:
    import jax.numpy as jnp

    from pgvi import tmc

    def smoother(initial: Any, transitions: Any, log_evidence: Any) -> Any:
        smoothed = tmc.smooth(jnp.log(initial), jnp.log(transitions), log_evidence)
        return smoothed.log_likelihood, jnp.exp(smoothed.log_probabilities)

    return _smoothing(smoother, steps, classes)


def _dynamax_smoothing(steps: int, classes: int) -> Callable[[], Any]:
    from dynamax.hidden_markov_model import hmm_smoother

    def smoother(*chain: Any) -> Any:
        posterior = hmm_smoother(*chain)
        return posterior.marginal_loglik, posterior.smoothed_probs

    return _smoothing(smoother, steps, classes)


def _fit_and_label(steps: int) -> Callable[[], Any]:
    from pgvi import tmc

    model, recording = tmc.hmc(12), _recording(steps, 12)
    return lambda: tmc.label_probabilities(model, tmc.fit(model, *recording).params, *recording)


_OUR_TRAINING = Side("pgvi", _our_passes, _PASSES * _PIXELS, repeats=3)

ROWS = [
    Row(
        "chains-loop",
        "training d-mTMC, beside a loop over single steps as in the authors' code",
        _OUR_TRAINING,
        (Side("PyTorch loop", partial(_torch_pass, _LOOP_STEPS, _LOOP_STEPS, 1), _LOOP_STEPS, 3),),
        unit="pixel and pass",
        target=1000,
    ),
    Row(
        "chains-windows",
        f"training d-mTMC on batches of {_BATCH} windows of {_WINDOW} steps",
        _OUR_TRAINING,
        (Side("PyTorch windows", partial(_torch_pass, _PIXELS, _WINDOW, _BATCH), _PIXELS, 3),),
        unit="pixel and pass",
        target=3,
    ),
    *(
        Row(
            f"smooth-{classes}-classes",
            f"exact smoothing of a million steps with {classes} classes",
            Side("pgvi", partial(_our_smoothing, 10**6, classes)),
            (Side("dynamax", partial(_dynamax_smoothing, 10**6, classes)),),
            target=2,
        )
        for classes in (2, 12)
    ),
    *(
        Row(f"scale-{name}-{size}", f"{what} of {steps:,} steps, 12 classes", side, large=True)
        for size, steps in (("1m", 10**6), ("10m", 10**7))
        for name, what, side in (
            ("smooth", "smoothing", Side("pgvi", partial(_our_smoothing, steps, 12), repeats=1)),
            ("hmc", "fit and labelling", Side("pgvi", partial(_fit_and_label, steps), repeats=1)),
        )
    ),
]
