import numpy as np
import pytest
from scipy.stats import kurtosis
from theano_sysid.reproduce.systems import SYSTEMS, generate
from theano_sysid.reproduce.systems.excitation import Multisine, SquareWave


@pytest.mark.parametrize("name", SYSTEMS)
def test_noise_is_laplacian_with_the_stated_share_of_the_variance(name):
    train = generate(name).train
    noise = (train.y - train.y_clean).ravel()
    assert noise.var() / train.y.var() == pytest.approx(SYSTEMS[name].noise_share, rel=0.04)
    assert kurtosis(noise) == pytest.approx(3, abs=0.6)


def test_records_are_repeatable_and_share_no_input():
    first, second = generate("linear_msd"), generate("linear_msd")
    np.testing.assert_array_equal(first.test.y, second.test.y)
    inputs = np.concatenate([first.train.u, first.validation.u, first.test.u])
    assert inputs.shape == (60, 1000, 1)
    assert np.abs(np.corrcoef(inputs[..., 0]) - np.eye(60)).max() < 0.3


def test_unknown_system_is_refused_with_the_choices():
    with pytest.raises(ValueError, match="linear_msd, nonlinear_msd"):
        generate("pendulum")


def test_multisine_keeps_its_power_in_the_band():
    signal = Multisine(low=2, high=5, rms=3)(np.random.default_rng(0), 1000, 0.01)
    power = np.abs(np.fft.rfft(signal)) ** 2
    assert signal.std() == pytest.approx(3)
    assert power[20:51].sum() == pytest.approx(power.sum())


def test_square_wave_holds_each_level_within_its_limits():
    signal = SquareWave(amplitude=2, shortest=0.5, longest=1)(np.random.default_rng(0), 3000, 0.01)
    holds = np.diff(np.flatnonzero(np.diff(signal)))
    assert set(signal) == {-2, 2}
    assert 50 <= holds.min() < holds.max() <= 100
