import numpy as np
import pytest
from scipy.signal import lfilter

from theano_sysid.identify.choice import significance


def coloured(pole, seed, samples=1000):
    white = np.random.default_rng(seed).normal(size=(1, samples, 2))
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], white, axis=1)


@pytest.mark.parametrize("pole", [0, 0.95])
def test_two_equally_good_models_differ_by_a_standard_normal(pole):
    def draw(seed):
        noise, ours, theirs = (coloured(pole, [seed, i]) for i in range(3))
        return significance([noise + 0.05 * ours], [noise + 0.05 * theirs])

    scores = [draw(seed) for seed in range(300)]
    assert abs(np.mean(scores)) < 0.2
    assert np.std(scores) == pytest.approx(1, abs=0.15)


def test_one_fold_that_no_model_fits_does_not_drown_the_others():
    ours = [coloured(0.9, i) * scale for i, scale in enumerate([1, 1, 1, 1, 100])]
    theirs = [error + coloured(0.9, 5 + i) * np.std(error) for i, error in enumerate(ours)]
    ours[-1], theirs[-1] = theirs[-1], ours[-1]
    assert significance(ours, theirs) > 2.5


def test_a_rare_event_that_one_model_misses_is_significant():
    ours = coloured(0, 0)
    ours[0, :100] = np.nan
    theirs = ours.copy()
    theirs[0, 500:510] += 5
    assert significance([ours], [theirs]) > 5
    assert significance([theirs], [ours]) < 0
