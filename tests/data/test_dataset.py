import pickle

import numpy as np
import pandas as pd
import pytest

from theano_sysid.data.dataset import MAX_SAMPLES, Dataset, as_signal

VALUES = [3, 1, 4, 1, 5]


@pytest.mark.parametrize(
    "form",
    [
        VALUES,
        [[value] for value in VALUES],
        np.array(VALUES),
        np.array(VALUES, np.float32)[:, None],
        np.array(VALUES)[None, :, None],
        [np.array(VALUES)],
        pd.Series(VALUES, dtype="Int64"),
        pd.DataFrame(VALUES),
    ],
)
def test_every_form_gives_the_same_records(form):
    data = Dataset(form, form)
    for (record,) in (data.u, data.y):
        assert record.tolist() == [[value] for value in VALUES]
        assert record.dtype == np.float64 and record.flags.c_contiguous
    assert (data.input_names, data.output_names) == (("u1",), ("y1",))


def test_experiments_of_any_length_and_no_input():
    data = Dataset(None, [np.ones((n, 2)) for n in (80, 300, 1000)], dt=1)
    assert [u.shape for u in data.u] == [(80, 0), (300, 0), (1000, 0)]
    assert (data.inputs, data.outputs, data.samples, data.dt) == (0, 2, 1380, 1.0)


def test_is_immutable_and_shares_nothing():
    y = np.arange(4.0)
    data = pickle.loads(pickle.dumps(Dataset(None, y)))
    original = Dataset(None, y)
    y[0] = 9
    assert original.y[0][0, 0] == 0
    with pytest.raises(ValueError, match="read-only"):
        data.y[0][0] = 1
    with pytest.raises(AttributeError):
        data.dt = 2


def test_names_come_from_pandas_and_order_later_frames():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    data = Dataset([frame, frame[["b", "a"]]], [pd.Series([5, 6], name="c")] * 2, dt=0.5)
    np.testing.assert_array_equal(*data.u)
    other = data.with_records([[0, 1]], [2])
    assert (other.input_names, other.output_names, other.dt) == (("a", "b"), ("c",), 0.5)


@pytest.mark.parametrize(
    "y",
    [[1, None, 3], np.ma.array([1, 2, 3], mask=[0, 1, 0]), pd.Series([1, pd.NA, 3], dtype=object)],
)
def test_missing_outputs_become_nan(y):
    np.testing.assert_array_equal(Dataset(None, y).y[0][:, 0], [1, np.nan, 3])


@pytest.mark.parametrize(
    ("u", "y", "message"),
    [
        ([1, np.nan], [1, 2], "u, row 1, column 0 is nan"),
        ([1, 2], [np.inf, 2], "y, row 0, column 0 is inf"),
        ([1, "x"], [1, 2], "u, row 1, column 0 is 'x'"),
        ([1j, 2], [1, 2], "complex"),
        ([1, 2, 3], [1, 2], r"\(3, 1\).*\(2, 1\)"),
        (np.ones((2, 500)), np.ones(500), r"\(2, 500\).*\(500, 2\)"),
        (np.ones((2, 30)), np.ones(30), r"\(2, 30\).*\(30, 2\)"),
        (np.ones((100, 65)), np.ones(100), "limit is 64"),
        (None, np.broadcast_to(0.0, MAX_SAMPLES + 1), "limit of 50,000,000"),
        ([np.ones(3)] * 2, np.ones(3), "2 experiments"),
        (None, [np.ones((3, 2)), np.ones(3)], r"y\[1\] has shape \(3,\)"),
        (None, [], "no samples"),
    ],
)
def test_bad_records_are_named(u, y, message):
    with pytest.raises(ValueError, match=message):
        Dataset(u, y)


@pytest.mark.parametrize("dt", [0, -1, np.nan, np.inf, "1", True])
def test_bad_dt(dt):
    with pytest.raises(ValueError, match="dt must be"):
        Dataset(None, VALUES, dt)


def test_as_signal_picks_by_name_and_never_mixes_channels():
    frame = pd.DataFrame({"b": [1], "note": ["x"], "a": [2]})
    assert as_signal(frame, "u", ["a", "b"]).tolist() == [[2, 1]]
    with pytest.raises(ValueError, match=r"\[c, b\] are expected"):
        as_signal(frame[["b", "a"]], "u", ["c", "b"])
    with pytest.raises(ValueError, match=r"expected \(samples, 2\)"):
        as_signal(VALUES, "u", ["a", "b"])
