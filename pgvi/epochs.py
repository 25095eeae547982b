"""The part of training that runs on the device: steps, epochs and early stopping."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray

from pgvi import batches, devices

Params = Any
Terms = dict[str, Float[Array, ""]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Problem:
    """What to train. Subclass it as a frozen dataclass: equal problems share compiled code.

    Its fields fix the program. Whatever should vary without recompiling belongs in `hyper`, a
    pytree of numbers or arrays that is traced, and that a sweep maps over. `hasty` suits a
    small model: on a CPU it compiles sooner, and trains a little slower.
    """

    batch_size: int = 128
    hasty: bool = False

    def init(self, key: PRNGKeyArray, batch: Any) -> Params:
        """The starting parameters, given a batch for its shapes."""
        raise NotImplementedError

    def loss(
        self, params: Params, batch: Any, key: PRNGKeyArray, hyper: Any
    ) -> tuple[Float[Array, ""], Terms]:
        """The scalar to minimise, and named scalars whose means each epoch records."""
        raise NotImplementedError

    def optimizer(self, hyper: Any) -> optax.GradientTransformation:
        """Any optax optimiser."""
        raise NotImplementedError

    def score(self, params: Params, validation: Any, hyper: Any) -> Float[Array, ""]:
        """How good the parameters are, higher being better. Needed only with validation data."""
        raise NotImplementedError


class State(NamedTuple):
    """All that a run carries from one epoch to the next. A sweep adds a leading axis of runs."""

    params: Params
    optimizer_state: Any
    key_data: Any
    epochs: Any
    diverged: Any
    best_params: Params
    best_score: Any
    best_epoch: Any
    history: Any


class Inputs(NamedTuple):
    """What all runs of a sweep share: padded data, its count of real rows, and when to stop."""

    data: Any
    rows: Any
    validation: Any
    patience: Any


@partial(jax.jit, static_argnames="problem")
def step(
    problem: Problem,
    params: Params,
    optimizer_state: Any,
    batch: Any,
    key: PRNGKeyArray,
    hyper: Any,
) -> tuple[Params, Any, Terms]:
    """One update: the new parameters and optimiser state, and the loss with its terms."""
    (loss, terms), gradient = jax.value_and_grad(problem.loss, has_aux=True)(
        params, batch, key, hyper
    )
    updates, optimizer_state = problem.optimizer(hyper).update(gradient, optimizer_state, params)
    return optax.apply_updates(params, updates), optimizer_state, {**terms, "loss": loss}


def start(problem: Problem, capacity: int, key_data: Array, hyper: Any, inputs: Inputs) -> State:
    """The state before the first epoch, with room for `capacity` epochs of history."""
    init_key, key = jax.random.split(jax.random.wrap_key_data(key_data))
    batch = batches.take(inputs.data, jnp.zeros(problem.batch_size, jnp.int32))
    params = problem.init(init_key, batch)
    optimizer_state = problem.optimizer(hyper).init(params)
    *_, terms = jax.eval_shape(partial(step, problem), params, optimizer_state, batch, key, hyper)
    names = [*terms] if inputs.validation is None else [*terms, "score"]
    return State(
        params=params,
        optimizer_state=optimizer_state,
        key_data=jax.random.key_data(key),
        epochs=jnp.int32(0),
        diverged=jnp.bool_(False),
        best_params=params,
        best_score=jnp.float32(-jnp.inf),
        best_epoch=jnp.int32(0),
        history={name: jnp.full(capacity, jnp.nan, jnp.float32) for name in names},
    )


def is_running(state: State, patience: Any) -> Any:
    """Whether a run has neither diverged nor gone `patience` epochs without improving."""
    return ~state.diverged & (state.epochs - state.best_epoch < patience)


def advance(
    problem: Problem, mesh: Mesh | None, state: State, hyper: Any, inputs: Inputs, until: Any
) -> State:
    """Train until `until` epochs are done or the run stops, with batches split over `mesh`."""
    return jax.lax.while_loop(
        lambda state: is_running(state, inputs.patience) & (state.epochs < until),
        partial(_epoch, problem, mesh, hyper, inputs),
        state,
    )


def _epoch(problem: Problem, mesh: Mesh | None, hyper: Any, inputs: Inputs, state: State) -> State:
    key, order_key, steps_key = jax.random.split(jax.random.wrap_key_data(state.key_data), 3)
    padded_rows = batches.count_rows(inputs.data)
    order = batches.shuffled_batches(order_key, padded_rows, inputs.rows, problem.batch_size)

    def one_step(
        carried: tuple[Params, Any], rows_and_key: Any
    ) -> tuple[tuple[Params, Any], Terms]:
        rows, key = rows_and_key
        batch = batches.take(inputs.data, devices.split_leading_axis(rows, mesh))
        params, optimizer_state, terms = step(problem, *carried, batch, key, hyper)
        return (params, optimizer_state), terms

    (params, optimizer_state), terms = jax.lax.scan(
        one_step,
        (state.params, state.optimizer_state),
        (order, jax.random.split(steps_key, len(order))),
    )
    report = jax.tree.map(jnp.mean, terms)
    if inputs.validation is not None:
        report["score"] = problem.score(params, inputs.validation, hyper)
    score = jnp.float32(report.get("score", -report["loss"]))
    diverged = ~(jnp.isfinite(report["loss"]) & jnp.isfinite(score))
    # Without validation data the latest parameters are the best.
    improved = ~diverged & ((score > state.best_score) | (inputs.validation is None))
    best_params, best_score, best_epoch = jax.tree.map(
        partial(jnp.where, improved),
        (params, score, state.epochs + 1),
        (state.best_params, state.best_score, state.best_epoch),
    )
    return State(
        params=params,
        optimizer_state=optimizer_state,
        key_data=jax.random.key_data(key),
        epochs=state.epochs + 1,
        diverged=diverged,
        best_params=best_params,
        best_score=best_score,
        best_epoch=best_epoch,
        history={name: state.history[name].at[state.epochs].set(report[name]) for name in report},
    )
