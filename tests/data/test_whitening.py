import numpy as np
import pytest

from theano_sysid.data.dataset import Dataset
from theano_sysid.data.whitening import Whitening


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e6), (1e-9, 0), (1e200, 0)])
def test_matches_numpy_at_any_scale(scale, offset):
    y = np.random.default_rng(0).normal(size=(300_000, 2))
    y[::3, 1] = np.nan
    data = Dataset(None, np.split(y * scale + offset, [80]))
    whitening = Whitening.of(data)
    white = np.concatenate(whitening.apply(data).y)
    np.testing.assert_allclose(white, (y - np.nanmean(y, 0)) / np.nanstd(y, 0), atol=1e-9)
    np.testing.assert_allclose(whitening.restore(white), y * scale + offset, atol=1e-9 * scale)


def test_inputs_use_their_own_statistics():
    whitening = Whitening.of(Dataset([0, 4], [0, 1]))
    assert whitening.inputs(np.array([[6.0]])) == 2


@pytest.mark.parametrize(
    ("u", "y", "message"),
    [
        ([0.3, 0.1 + 0.2], [1, 2], "input 'u1' is constant"),
        ([1, 2], [0, np.nan], "output 'y1' is constant"),
        ([1, 2], [np.nan, np.nan], "output 'y1' is never measured"),
    ],
)
def test_useless_channels_are_named(u, y, message):
    with pytest.raises(ValueError, match=message):
        Whitening.of(Dataset(u, y))
