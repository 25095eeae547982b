import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse

from pgvi import batches, training
from pgvi.errors import DivergenceError, InputError
from pgvi.networks import MLP

WEIGHTS = np.array([[2.0], [-1.0], [0.0], [0.5]], np.float32)
traces = []


@dataclasses.dataclass(frozen=True, kw_only=True)
class Regression(training.Problem):
    batch_size: int = 16
    network: MLP = dataclasses.field(default_factory=lambda: MLP((), 1))

    def init(self, key, batch):
        return self.network.init(key, batch["x"])

    def loss(self, params, batch, key, hyper):
        traces.append(1)
        error = self.network.apply(params, batch["x"]) - batch["y"]
        return jnp.mean(error**2), {"bias": jnp.mean(error)}

    def optimizer(self, hyper):
        return optax.sgd(hyper["rate"])

    def score(self, params, validation, hyper):
        return -jnp.mean((self.network.apply(params, validation["x"]) - validation["y"]) ** 2)


def make_data(rows=60, weights=WEIGHTS):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(rows, 4)) * (rng.random((rows, 4)) < 0.6)).astype(np.float32)
    return {"x": x, "y": x @ weights}


def kernel(fit):
    return fit.params["params"]["Linear_0"]["kernel_0"]


def fit(data=None, key=0, rate=0.1, epochs=30, **options):
    options.setdefault("validation", make_data(20))
    data = data or make_data()
    return training.fit(Regression(), data, key, {"rate": rate}, epochs=epochs, **options)


def test_recovers_the_weights_and_records_each_epoch():
    result = fit()
    np.testing.assert_allclose(kernel(result), WEIGHTS, atol=1e-3)
    assert {name: len(values) for name, values in result.history.items()} == {
        "loss": 30, "bias": 30, "score": 30,
    }  # fmt: skip


def test_early_stopping_returns_the_best_parameters():
    halfway = make_data(20, WEIGHTS / 2)
    stopped = fit(rate=0.02, validation=halfway, patience=3)
    assert 1 < stopped.best_epoch == np.argmax(stopped.history["score"]) + 1
    assert len(stopped.history["score"]) == stopped.best_epoch + 3
    shorter = fit(rate=0.02, validation=halfway, epochs=stopped.best_epoch)
    np.testing.assert_array_equal(kernel(stopped), kernel(shorter))


def test_a_seed_fixes_the_result():
    np.testing.assert_array_equal(
        kernel(fit(epochs=1)), kernel(fit(key=jax.random.key(0), epochs=1))
    )
    assert not np.array_equal(kernel(fit(epochs=1)), kernel(fit(key=1, epochs=1)))


def test_new_seeds_settings_and_near_sizes_compile_nothing():
    fit()
    traces.clear()
    fit(make_data(63), key=5, rate=0.01, epochs=7, patience=2)
    assert not traces


@pytest.mark.parametrize("sparse", [False, True])
def test_a_vmapped_sweep_equals_separate_runs(sparse):
    data = make_data()
    swept_data = {**data, "x": scipy.sparse.csr_array(data["x"])} if sparse else data
    keys, hypers = [3, 4, 5], training.grid(rate=[0.01, 0.02, 0.2])
    options = {"epochs": 12, "validation": make_data(20, WEIGHTS / 2), "patience": 2}
    swept = training.sweep(Regression(), swept_data, keys, hypers, width=2, **options)
    for key, hyper, result in zip(keys, hypers, swept, strict=True):
        alone = fit(data, key, hyper["rate"], **options)
        assert result.best_epoch == alone.best_epoch
        np.testing.assert_allclose(kernel(result), kernel(alone), atol=1e-5)
        np.testing.assert_allclose(result.history["loss"], alone.history["loss"], rtol=1e-3)


def test_dropping_runs_early_leaves_the_survivor_as_it_would_be():
    hypers = training.grid(rate=[0.001, 0.05, 0.002])
    fits = training.sweep(
        Regression(),
        make_data(),
        0,
        hypers,
        epochs=9,
        validation=make_data(20),
        keep={2: 1},
        width=2,
    )
    assert [len(result.history["loss"]) for result in fits] == [2, 9, 2]
    alone = fit(rate=0.05, epochs=9)
    np.testing.assert_allclose(kernel(training.best(fits)), kernel(alone), atol=1e-5)


def test_divergence_is_an_error_for_a_fit_and_a_mark_in_a_sweep():
    with pytest.raises(DivergenceError, match="diverged in epoch"):
        fit(rate=1e6)
    hypers = training.grid(rate=[1e6, 0.1])
    fits = training.sweep(Regression(), make_data(), 0, hypers, epochs=9, validation=make_data(20))
    assert [result.diverged for result in fits] == [True, False]
    assert training.best(fits).hyper == {"rate": 0.1}


def test_every_row_is_seen_in_an_epoch_and_no_padding():
    order = batches.shuffled_batches(jax.random.key(0), 64, 57, 16)
    assert sorted(order.ravel()[:57].tolist()) == list(range(57))
    assert order.max() == 56


def test_a_memory_map_is_streamed_in_pieces(tmp_path, monkeypatch):
    data = make_data(240)
    np.save(tmp_path / "x.npy", data["x"])
    data["x"] = np.load(tmp_path / "x.npy", mmap_mode="r")
    monkeypatch.setattr(batches, "PIECE_BYTES", data["x"].nbytes // 4)
    pieces = [batches.read_piece(data, piece, 4) for piece in range(4)]
    seen = np.concatenate([piece["x"][:rows] for piece, rows in pieces])
    np.testing.assert_array_equal(np.sort(seen, axis=0), np.sort(data["x"], axis=0))
    result = fit(data, epochs=8)
    assert len(result.history["loss"]) == 8 * 4
    np.testing.assert_allclose(kernel(result), WEIGHTS, atol=1e-3)


def test_unequal_rows_are_refused():
    with pytest.raises(InputError, match=r"\[59, 60\]"):
        fit({"x": make_data()["x"], "y": make_data(59)["y"]})
