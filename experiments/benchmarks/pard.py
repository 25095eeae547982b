"""PARD's training step and its search, beside PyTorch."""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import scipy.sparse

from experiments.benchmarks.harness import Row, Side
from experiments.multilabel import paper_methods, protocol
from pgvi import metrics, pard, training
from pgvi.data.label_noise import add_false_tags
from pgvi.data.named import load_multilabel

Work = Callable[[], Any]

_BATCH = 128
_ROWS = 3072  # a bucket and a multiple of the batch, so that both sides take the same steps
_SEARCH_EPOCHS = 25


def _split(dataset: str, seed: int = 0) -> protocol.Split:
    features, labels, candidates, _ = load_multilabel(dataset)
    rng = np.random.default_rng(seed)
    if candidates is None:
        features, labels = protocol.keep_commonest_labels(features, labels > 0)
        candidates = add_false_tags(labels, 1.0, rng)
    return protocol.split_rows(features, labels > 0, candidates > 0, rng, search="paper")


def _tensor(matrix: Any) -> Any:
    import torch

    array = matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.tensor(array, dtype=torch.float32, device=device)


def _product_rate() -> float:
    """Multiply-adds a second in a large float32 matrix product: the machine's limit."""
    square, matrix = jax.jit(lambda matrix: matrix @ matrix), jax.numpy.ones((1024, 1024))
    durations = []
    for _ in range(10):
        started = time.perf_counter()
        square(matrix).block_until_ready()
        durations.append(time.perf_counter() - started)
    return 1024**3 / min(durations)


def _multiply_adds(model: pard.Model, per_row: float) -> float:
    """What a step needs, forward and back, with `per_row` non-zero features in a row."""
    first = model.inference_hidden[0] + model.generative_hidden[0] + model.labels
    stacks = [
        (model.labels, *h, model.labels) for h in (model.inference_hidden, model.generative_hidden)
    ]
    inner = sum(a * b for sizes in stacks for a, b in itertools.pairwise(sizes))
    return _BATCH * (2 * per_row * first + 3 * inner)


def our_steps(dataset: str, epochs: int) -> Work:
    task = _split(dataset).task
    features, candidates = task.features[:_ROWS], task.candidates[:_ROWS]
    model = pard.Model(labels=candidates.shape[1])
    per_step = _multiply_adds(model, (features != 0).sum() / _ROWS)
    ideal_seconds = epochs * _ROWS / _BATCH * per_step / _product_rate()

    def work() -> dict[str, float]:
        started = time.perf_counter()
        pard.fit(pard.Problem(model=model), features, candidates, 0, epochs=epochs)
        return {"share of the product rate": ideal_seconds / (time.perf_counter() - started)}

    return work


def torch_steps(dataset: str, epochs: int, compiled: bool) -> Work:
    import torch

    from experiments.benchmarks import torch_pard

    task = _split(dataset).task
    features, tags = _tensor(task.features[:_ROWS]), _tensor(task.candidates[:_ROWS])
    model = torch_pard.Pard(features.shape[1], tags.shape[1]).to(tags.device)
    optimizer = torch_pard.fused_adam(model, 3e-3)
    loss = torch.compile(model) if compiled else model

    def work() -> float:
        for _ in range(epochs):
            torch_pard.train_epoch(loss, optimizer, features, tags, 1.0)
        return model.prediction.bias.sum().item()

    return work


def our_search(repeats: int) -> Work:
    splits = [_split("corel5k", seed) for seed in range(repeats)]

    def precision(split: protocol.Split) -> float:
        scores, _ = paper_methods.pard(split.task).predict(split.test_features)
        return float(metrics.average_precision(split.test_labels, scores))

    return lambda: {"test average precision": np.mean([precision(split) for split in splits])}


def torch_search() -> Work:
    import torch

    from experiments.benchmarks import torch_pard

    task, _, test_features, test_labels = _split("corel5k")
    features, tags = _tensor(task.features), _tensor(task.candidates)
    validation, test = _tensor(task.validation_features), _tensor(test_features)

    def precision(model: Any, rows: Any, labels: protocol.Labels) -> float:
        with torch.no_grad():
            return float(metrics.average_precision(labels, model.prediction(rows).cpu().numpy()))

    def work() -> dict[str, float]:
        best = (-np.inf, 0.0)
        for point in paper_methods.GRIDS["paper"]:
            model = torch_pard.Pard(features.shape[1], tags.shape[1]).to(tags.device)
            optimizer = torch_pard.fused_adam(model, point["learning_rate"])
            for _ in range(_SEARCH_EPOCHS):
                torch_pard.train_epoch(model, optimizer, features, tags, point["alpha"])
                if (score := precision(model, validation, task.validation_labels)) > best[0]:
                    best = (score, precision(model, test, test_labels))
        return {"test average precision": best[1]}

    return work


def _step_row(dataset: str, epochs: int, target: float) -> Row:
    side = partial(Side, units=epochs * training.steps_per_epoch(_ROWS, _BATCH), repeats=11)
    return Row(
        f"pard-step-{dataset}",
        f"a training step of PARD at the paper's sizes on {dataset}, within a whole fit",
        side("pgvi", partial(our_steps, dataset, epochs)),
        (
            side("PyTorch, fused Adam", partial(torch_steps, dataset, epochs, False)),
            side("with torch.compile", partial(torch_steps, dataset, epochs, True)),
        ),
        unit="step",
        target=target,
    )


ROWS = (
    _step_row("corel5k", epochs=10, target=3),
    _step_row("yeastbp", epochs=4, target=5),
    Row(
        "pard-search",
        "the paper's 28 grid points on one split of corel5k, from a cold start",
        Side("pgvi", partial(our_search, 1), repeats=0),
        (Side(f"PyTorch, {_SEARCH_EPOCHS} epochs each", torch_search, repeats=0),),
        unit="search",
        target=8,
    ),
    Row(
        "pard-table",
        "the 280 fits behind one entry of the paper's table: 28 points on ten splits of corel5k",
        Side("pgvi", partial(our_search, 10), repeats=1),
        unit="entry",
        large=True,
    ),
)
