import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgvi.data import label_noise
from pgvi.errors import InputError

TRUTH = np.random.default_rng(0).random((4000, 12)) < 0.12


@given(st.integers(0, 400), st.integers(0, 99))
def test_false_tags_come_in_the_stated_number(level, seed):
    truth = TRUTH[:50]
    tags = label_noise.add_false_tags(truth, level / 100, np.random.default_rng(seed))
    wanted = np.minimum(-(-truth.sum(1) * level // 100), (~truth).sum(1))
    assert tags[truth].all()
    assert np.array_equal((tags & ~truth).sum(1), wanted)


def test_dragged_tags_follow_fixed_sources():
    tags = label_noise.add_dragged_tags(TRUTH, 1.0, np.random.default_rng(0))
    assert tags[TRUTH].all()
    assert 0.7 < (tags & ~TRUTH).sum() / TRUTH.sum() <= 1
    alone = TRUTH.sum(1) == 1
    dragged = TRUTH[alone].T.astype(int) @ (tags & ~TRUTH)[alone]
    assert np.array_equal((dragged > 0).sum(1), np.full(12, 2))


def test_missing_and_single_tags_are_true():
    rng = np.random.default_rng(1)
    kept, single = label_noise.drop_tags(TRUTH, 0.3, rng), label_noise.keep_one_tag(TRUTH, 1.0, rng)
    assert TRUTH[kept | single].all()
    assert kept[TRUTH].mean() == pytest.approx(0.7, abs=0.02)
    assert np.array_equal(single.sum(1), TRUTH.any(1))


def test_two_sided_rates_lie_in_their_range():
    tags = label_noise.flip_tags(TRUTH, 0.4, np.random.default_rng(0))
    for truth in (TRUTH, ~TRUTH):
        rates = ((tags != TRUTH) & truth).sum(0) / truth.sum(0)
        assert rates.min() > 0.06
        assert rates.max() < 0.46


@pytest.mark.parametrize(
    ("setting", "level"), [("uniform", -1), ("missing", 100), ("two-sided", 60)]
)
def test_an_impossible_level_is_refused(setting, level):
    with pytest.raises(InputError, match=str(level)):
        label_noise.NOISE_KINDS[setting](TRUTH, level / 100, np.random.default_rng(0))
