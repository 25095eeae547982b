import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro import distributions as oracle
from scipy import stats
from scipy.special import expit, rel_entr

from pgvi import distributions

LOGITS = jnp.array([-1.5, 0.3, 2.0])
logit = st.floats(-12, 12, width=32)


@given(logit, logit)
def test_the_bernoulli_kl_is_the_sum_over_both_values(first, second):
    expected = rel_entr(expit([first, -first]), expit([second, -second])).sum()
    assert distributions.bernoulli_kl(first, second) == pytest.approx(expected, abs=1e-5)


def test_extreme_logits_give_finite_values_and_gradients():
    def total(logits):
        sample = distributions.sample_bin_concrete(jax.random.key(0), logits, 0.01)
        kl = distributions.bernoulli_kl(logits, -logits)
        return jnp.sum(kl + distributions.bernoulli_log_prob(logits, sample))

    value, gradient = jax.jit(jax.value_and_grad(total))(jnp.array([-500.0, 0.0, 500.0]))
    assert value == pytest.approx(1000 - np.log(2))
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("temperature", [0.3, 2 / 3])
def test_relaxed_samples_are_distributed_as_numpyros(temperature):
    logits, keys = jnp.tile(LOGITS, (20_000, 1)), jax.random.split(jax.random.key(0))
    ours = distributions.sample_bin_concrete(keys[0], logits, temperature)
    theirs = oracle.RelaxedBernoulliLogits(temperature, logits).sample(keys[1])
    for column in range(3):
        pair = np.round([ours[:, column], theirs[:, column]], 4)  # numpyro clips at 0 and 1
        assert stats.ks_2samp(*pair).statistic < 0.02
    np.testing.assert_allclose(np.mean(ours > 0.5, axis=0), expit(LOGITS), atol=0.01)


def test_gaussian_formulas_agree_with_second_implementations():
    assert distributions.gaussian_log_prob(0.4, 1.7, -1.0) == pytest.approx(
        stats.norm(0.4, 1.7).logpdf(-1), rel=1e-5
    )
    assert distributions.gaussian_kl(0.4, 1.7, -1.0, 0.6) == pytest.approx(
        float(oracle.kl_divergence(oracle.Normal(0.4, 1.7), oracle.Normal(-1.0, 0.6))), rel=1e-5
    )
