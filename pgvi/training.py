"""The one training loop: `fit` for a single run, `sweep` for many seeds and hyper-parameters."""

import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import PRNGKeyArray
from tqdm.auto import tqdm

from pgvi import batches, devices
from pgvi import epochs as on_device
from pgvi.batches import Whole, steps_per_epoch
from pgvi.compiling import hasty_jit
from pgvi.epochs import Inputs, Params, Problem, State, step
from pgvi.errors import DivergenceError, InputError
from pgvi.padding import bucket
from pgvi.resuming import Checkpoints

__all__ = ["Fit", "Problem", "Whole", "best", "fit", "grid", "step", "steps_per_epoch", "sweep"]

Seed = int | np.integer | PRNGKeyArray

# The host regains control this often, to show progress and to notice Ctrl-C.
_STEPS_PER_CALL = 256
# On a CPU, vmap pays only while the runs' states stay in a core's cache together.
_CPU_GROUP_BYTES = 1 << 20
# Each thread holds a group's whole state.
_MOST_THREADS = 8
# Gradients and activations come on top of the states, so these get a small share of the memory.
_ACCELERATOR_MEMORY_SHARE = 1 / 8


class Fit(NamedTuple):
    """One finished run, in NumPy arrays.

    `params` and `score` are those after `best_epoch` epochs; without validation data that is the
    last, and the score is minus its loss. `history` holds, for each epoch run, the means of the
    loss and its terms, and the validation score.
    """

    params: Params
    score: float
    best_epoch: int
    history: dict[str, np.ndarray]
    hyper: Any
    diverged: bool


def fit(
    problem: Problem,
    data: Any,
    key: Seed,
    hyper: Any = None,
    *,
    epochs: int,
    validation: Any = None,
    patience: int | None = None,
    progress: str | bool = False,
) -> Fit:
    """Train `problem` on the rows of `data`, and keep the parameters that score best.

    Args:
        problem: The parameters, loss, optimiser and score.
        data: Arrays, memory maps or SciPy sparse matrices with a leading axis of rows, in any
            pytree. A part wrapped in `Whole` goes to every batch entire.
        key: An integer or a JAX key; it fixes the result.
        hyper: Numbers or arrays passed to the problem's methods. New values compile nothing.
        epochs: The most passes over the data.
        validation: Any pytree for `problem.score`.
        patience: Stop after this many epochs without a better score.
        progress: Whether to show a progress bar, or its title.

    Raises:
        DivergenceError: The loss or the score stopped being finite.
    """
    settings = {"validation": validation, "patience": patience, "progress": progress}
    return best(sweep(problem, data, [key], [hyper], epochs=epochs, **settings))


def sweep(
    problem: Problem,
    data: Any,
    keys: Seed | Sequence[Seed],
    hypers: Sequence[Any],
    *,
    epochs: int,
    validation: Any = None,
    patience: int | None = None,
    progress: str | bool = False,
    keep: Mapping[int, int] | None = None,
    width: int | None = None,
) -> list[Fit]:
    """Many runs of `fit` in one compiled program, each equal to its separate run.

    Args:
        keys: One seed for all runs, or one for each.
        hypers: Each run's hyper-parameters, all of one structure.
        keep: `{2: 8, 5: 3}` lets only the 8 best runs go past epoch 2, and 3 past epoch 5.
        width: How many runs to `vmap` together. By default, as many as suit the device.

    Returns:
        A `Fit` for each run, in order. One that diverged is marked, and ends no other.
    """
    keys = keys if isinstance(keys, Sequence) else [keys] * len(hypers)
    if len(keys) != len(hypers) or not hypers:
        raise InputError(f"a sweep needs a key for each run, not {len(keys)} for {len(hypers)}")
    if min(epochs, problem.batch_size, 1 if patience is None else patience) < 1:
        raise InputError("epochs, batch_size and patience must each be at least 1")
    trainer = _Trainer(problem, data, validation, epochs, patience)
    runs = [_Run(_key_data(key), hyper) for key, hyper in zip(keys, hypers, strict=True)]
    width = width or trainer.suitable_width(runs)
    stages = [(until, count) for until, count in sorted((keep or {}).items()) if until < epochs]
    alive = runs
    title = progress if isinstance(progress, str) else "training"
    with tqdm(
        total=len(runs) * epochs, desc=title, unit="epoch", leave=False, disable=not progress
    ) as bar:
        for until, count in [*stages, (epochs, 0)]:
            groups = [alive[first : first + width] for first in range(0, len(alive), width)]
            trainer.for_each(partial(trainer.train, width=width, until=until, bar=bar), groups)
            alive = sorted(alive, key=lambda run: -run.fit.score)[:count]
    return [run.fit for run in runs]


def best(fits: Sequence[Fit]) -> Fit:
    """The run with the highest score among those that did not diverge."""
    sound = [fit for fit in fits if not fit.diverged]
    if not sound:
        raise DivergenceError(
            f"training diverged in epoch {len(fits[0].history['loss'])}: the loss or the score is "
            "not finite. Lower the learning rate, or look for huge or missing values in the input"
        )
    return max(sound, key=lambda fit: fit.score)


def grid(**choices: Sequence[float]) -> list[dict[str, float]]:
    """Every combination of the choices: `grid(alpha=[1, 2], learning_rate=[1e-3, 1e-2])`."""
    combinations = itertools.product(*choices.values())
    return [dict(zip(choices, map(float, values), strict=True)) for values in combinations]


class _Run:
    def __init__(self, key_data: np.ndarray, hyper: Any) -> None:
        self.key_data, self.hyper = key_data, hyper
        self.state: State | None = None
        self.fit: Fit


class _Trainer:
    """Moves groups of runs to the device, through their epochs, and back."""

    def __init__(
        self, problem: Problem, data: Any, validation: Any, epochs: int, patience: int | None
    ) -> None:
        self.problem, self.data, self.epochs = problem, data, epochs
        self.mesh = devices.current_mesh()
        # Streamed data is judged after each piece, so the device counts pieces as its epochs.
        self.pieces = batches.count_pieces(data)
        self.patience = (patience or epochs) * self.pieces
        self.validation = devices.place(batches.prepare(validation), self.mesh)
        self.first_inputs = self._read(0)
        steps = steps_per_epoch(batches.count_rows(data), problem.batch_size)
        self.stride = 1 if self.pieces > 1 else max(1, _STEPS_PER_CALL // steps)
        self.capacity = bucket(max(epochs * self.pieces, 512))
        self.checkpoints = Checkpoints(problem, self.first_inputs, self.pieces)
        self.abandoned = threading.Event()

    def _read(self, piece: int) -> Inputs:
        data, rows = batches.read_piece(self.data, piece, self.pieces)
        placed = devices.place((data, np.int32(rows), np.int32(self.patience)), self.mesh)
        return Inputs(placed[0], placed[1], self.validation, placed[2])

    def suitable_width(self, runs: list[_Run]) -> int:
        if len(runs) == 1:
            return 1
        arguments = runs[0].key_data, _stack([runs[0].hyper], 1), self.first_inputs
        state = _start.plain.eval_shape(self.problem, self.capacity, False, *arguments)
        size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
        memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
        room = int(memory * _ACCELERATOR_MEMORY_SHARE) if memory else _CPU_GROUP_BYTES
        shards = self.mesh.size if self.mesh else 1
        groups = -(-len(runs) // (max(1, room // size) * shards))
        return -(-len(runs) // (groups * shards)) * shards

    def for_each(self, train: Callable[[list[_Run]], None], groups: list[list[_Run]]) -> None:
        """On a CPU a step leaves cores idle in its serial parts, so groups run side by side."""
        side_by_side = jax.default_backend() == "cpu" and not self.mesh and self.pieces == 1
        threads = min(len(groups), devices.cores(), _MOST_THREADS) if side_by_side else 1
        if threads == 1:
            for group in groups:
                train(group)
            return
        with ThreadPoolExecutor(threads) as pool:
            try:
                list(pool.map(train, groups))
            except BaseException:
                self.abandoned.set()
                raise

    def train(self, runs: list[_Run], width: int, until: int, bar: tqdm) -> None:
        """Bring `runs` to epoch `until`, and leave each its `fit` and, to go on, its `state`."""
        mapped, last = width > 1, until * self.pieces
        place = partial(devices.place, mesh=self.mesh, split=mapped)
        hyper = place(_stack([run.hyper for run in runs], width))
        if runs[0].state is None:
            key_data = place(_stack([run.key_data for run in runs], width))
            state = _start(self.problem, self.capacity, mapped, key_data, hyper, self.first_inputs)
        else:
            state = place(_stack([run.state for run in runs], width))
        path = self.checkpoints.path([(run.key_data, run.hyper) for run in runs], width, until)
        if (saved := self.checkpoints.load(path, state)) is not None:
            state = place(saved)
        batch_mesh = None if mapped else self.mesh
        advance = _advance if self.problem.hasty else _advance.thorough
        done, finished = self._position(state, last)
        while not finished and not self.abandoned.is_set():
            inputs = self._read(done % self.pieces) if done % self.pieces else self.first_inputs
            target = min(done + self.stride, last)
            state = advance(self.problem, batch_mesh, mapped, state, hyper, inputs, target)
            bar.update(len(runs) * (target // self.pieces - done // self.pieces))
            done, finished = self._position(state, last)
            self.checkpoints.save(path, state, finished)
        if until == self.epochs:
            state = state._replace(params=None, optimizer_state=None)
        state = devices.fetch(state)
        for index, run in enumerate(runs):
            run.state = jax.tree.map(lambda leaf: leaf[index], state) if mapped else state  # noqa: B023
            run.fit = self._result(run.state, run.hyper)

    def _position(self, state: State, last: int) -> tuple[int, bool]:
        """The epochs that a group has done, and whether it is at `last` or has stopped."""
        light = state._replace(params=None, optimizer_state=None, best_params=None, history=None)
        light = devices.fetch(light)
        done = int(light.epochs.max())
        return done, done >= last or not on_device.is_running(light, self.patience).any()

    def _result(self, state: State, hyper: Any) -> Fit:
        return Fit(
            params=state.best_params,
            score=-np.inf if state.diverged else float(state.best_score),
            best_epoch=-(-int(state.best_epoch) // self.pieces),
            history={name: values[: state.epochs] for name, values in state.history.items()},
            hyper=hyper,
            diverged=bool(state.diverged),
        )


def _key_data(key: Seed) -> np.ndarray:
    if isinstance(key, int | np.integer):
        return np.array(divmod(int(key) % (1 << 64), 1 << 32), np.uint32)
    return np.asarray(jax.random.key_data(key))


def _stack(trees: list[Any], width: int) -> Any:
    """One tree with a leading axis of `width`, the last repeated to fill it; none for width 1."""
    if width == 1:
        return jax.tree.map(np.asarray, trees[0])
    return jax.tree.map(
        lambda *leaves: np.stack(leaves), *trees, *trees[-1:] * (width - len(trees))
    )


@hasty_jit(static_argnames=("problem", "capacity", "mapped"))
def _start(
    problem: Problem, capacity: int, mapped: bool, key_data: Any, hyper: Any, inputs: Inputs
) -> State:
    start = partial(on_device.start, problem, capacity, inputs=inputs)
    return (jax.vmap(start) if mapped else start)(key_data, hyper)


@hasty_jit(static_argnames=("problem", "mesh", "mapped"), donate_argnames="state")
def _advance(
    problem: Problem,
    mesh: Mesh | None,
    mapped: bool,
    state: State,
    hyper: Any,
    inputs: Inputs,
    until: Any,
) -> State:
    advance = partial(on_device.advance, problem, mesh, inputs=inputs, until=until)
    return (jax.vmap(advance) if mapped else advance)(state, hyper)
