import pickle

import numpy as np
import pytest

from theano_sysid import Dataset

T = np.arange(4000) / 100


def tone(hertz, t):
    return np.sin(2 * np.pi * hertz * t + 1)


@pytest.mark.parametrize("dt", [0.015, 0.02, 0.1, 0.237])
def test_thinning_keeps_slow_tones_in_place_and_removes_what_would_alias(dt):
    slow, fast = 0.3 / dt, 0.55 / dt
    signal = 1e4 + tone(slow, T) + tone(fast, T)
    data = Dataset(signal, signal, 0.01, ["a"], ["b"]).resample(dt)
    t = np.arange(int(T[-1] / dt + 1e-9) + 1) * dt
    assert (data.dt, data.input_names, data.samples) == (dt, ("a",), len(t))
    # A held input stands for the middle of its interval.
    for side, at in (data.y, t), (data.u, t + (dt - 0.01) / 2):
        np.testing.assert_allclose(side[0][16:-16, 0] - 1e4, tone(slow, at)[16:-16], atol=0.01)


def test_ends_gaps_and_short_experiments():
    y = np.c_[T, np.where((T > 10.01) & (T < 19.99), np.nan, 5), np.full(4000, np.nan)]
    data = Dataset([np.full(4000, 0.1), np.ones(2)], [y, y[:2]], 0.01).resample(0.1)
    np.testing.assert_allclose(data.y[0], y[::10], atol=1e-9)
    assert (data.u[0] == 0.1).all() and len(data.y[1]) == 1


def test_a_finer_grid_holds_inputs_and_invents_no_outputs():
    data = Dataset([1, 2, 3], [4, 5, 6], 1).resample(0.5)
    np.testing.assert_array_equal(data.u[0][:, 0], [1, 1, 2, 2, 3])
    np.testing.assert_array_equal(data.y[0][:, 0], [4, np.nan, 5, np.nan, 6])
    assert "from 1 s to 0.5 s" in pickle.loads(pickle.dumps(data[1:])).notes[0]


def test_a_slice_is_taken_from_each_experiment():
    data = Dataset(None, [np.arange(n) for n in (6, 2, 4)], 0.1, output_names=["level"])
    assert [y[:, 0].tolist() for y in data[2:5].y] == [[2, 3, 4], [2, 3]]
    assert (data[-1:].samples, data[:].dt, data[:].output_names) == (3, 0.1, ("level",))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda data: data[::2], "use resample"),
        (lambda data: data[5000:], "longest experiment has 4000"),
        (lambda data: data[3], "takes a slice"),
        (lambda data: data.resample(-1), "positive"),
        (lambda data: data.resample(50), "outlasts"),
        (lambda data: data.resample(1e-9), "limit"),
        (lambda data: Dataset(T, T).resample(1), "give dt"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises((ValueError, TypeError), match=message):
        misuse(Dataset(T, T, 0.01))
