"""Logs whose rows are not evenly spaced. The output is mostly the time, so errors show."""

import numpy as np
import pandas as pd
import pytest

import theano_sysid as ts

N = 400
INDEX = np.arange(N)
T = INDEX / 10


def load(t, u=None, y=None, **options):
    frame = pd.DataFrame({"t": t, "u": t if u is None else u, "y": t if y is None else y})
    return ts.read(frame, "u", "y", **options)


def noise(low, high, seed=0):
    return np.random.default_rng(seed).uniform(low, high, N)


def test_an_even_log_is_untouched_and_has_no_notes():
    data = load(T)
    assert np.array_equal(data.y[0][:, 0], T) and data.notes == ()


@pytest.mark.parametrize(
    ("stamps", "dt"),
    [
        *((np.round(INDEX * dt, 3), dt) for dt in (1 / 3, 1 / 610.35, 1 / 800, 1 / 400, 1 / 60)),
        (T + noise(-0.01, 0.01), 0.1),
        (T + noise(-0.045, 0.045), 0.1),
        (np.floor(T + 0.75), 0.1),
        (INDEX // 3 * 0.3 + INDEX % 3 * 0.005, 0.1),
    ],
)
def test_rows_keep_their_values_if_only_the_stamps_are_off(stamps, dt):
    data = load(stamps, INDEX, INDEX)
    assert data.dt == pytest.approx(dt, rel=2e-3)
    assert np.array_equal(data.u[0][:, 0], INDEX) and np.array_equal(data.y, data.u)


def test_outputs_are_interpolated_if_the_readings_themselves_jitter():
    t = T + noise(-0.03, 0.03)
    data = load(t, INDEX, np.sin(t))
    assert np.array_equal(data.u[0][:, 0], INDEX) and "interpolated" in data.notes[0]
    np.testing.assert_allclose(data.y[0][1:-1, 0], np.sin(T[1:-1]), atol=0.006)


@pytest.mark.parametrize(
    ("lost", "jitter"), [([7], 0), ([398], 0.008), (range(200, 208), 0.008), (range(3, 390, 5), 0)]
)
def test_over_lost_rows_inputs_are_held_and_outputs_are_not_measured(lost, jitter):
    kept = np.delete(INDEX, lost)
    data = load((INDEX * 0.2 + noise(-jitter, jitter))[kept], kept, kept)
    expected = pd.Series(kept, kept).reindex(INDEX)
    np.testing.assert_array_equal(data.y[0][:, 0], expected)
    np.testing.assert_array_equal(data.u[0][:, 0], expected.ffill())
    assert data.dt == 0.2 and f"no output is measured at {len(lost)} sample" in data.notes[0]


@pytest.mark.parametrize(
    "steps", [noise(0.02, 0.18), np.where(INDEX < 250, 0.1, 0.12), np.where(INDEX < 380, 0.1, 2.0)]
)
def test_irregular_rows_are_interpolated_but_not_across_a_gap(steps):
    t = np.cumsum(steps) - steps[0]
    data = load(t)
    (u,), (y,) = data.u, data.y
    grid = np.arange(len(y)) * data.dt
    far = np.abs(grid[:, None] - t).min(axis=1) > 0.9 * data.dt
    assert data.dt == pytest.approx(0.1, rel=0.1) and np.isnan(y[far]).all()
    measured = ~np.isnan(y[:-1, 0])
    np.testing.assert_allclose(y[:-1][measured, 0], grid[:-1][measured], atol=1e-9)
    assert measured.sum() > 0.9 * N
    assert u[:, 0].tolist() == [t[t < at + data.dt / 2][-1] for at in grid]


def test_a_long_gap_or_a_reset_begins_an_experiment():
    data = load(np.r_[T[:100], T[150:300], T[:50]])
    assert [len(y) for y in data.y] == [100, 150, 50] and data.dt == 0.1
    assert "1 gap of up to 5.1 s" in data.notes[0] and "1 reset" in data.notes[0]


@pytest.mark.parametrize(
    "rows",
    [INDEX[::-1], np.r_[:50, 51, 50, 52:N], np.r_[:51, 50:N], np.r_[0, :N], INDEX.repeat(2)],
    ids=["newest first", "swapped", "one twice", "first twice", "all twice"],
)
def test_rows_out_of_order_or_written_twice(rows):
    data = load(T[rows])
    assert data.dt == 0.1 and np.array_equal(data.y, [T[:, None]]) and data.notes


def test_at_a_repeated_stamp_the_last_row_counts_but_a_first_step_is_kept():
    data = load([0, 0, 1, 2, 2, 3, 4], [0, 50, 50, 50, 60, 60, 60], [1, 1, 2, 9, 3, 4, 5])
    assert data.u[0][:, 0].tolist() == [0, 50, 50, 60, 60, 60]
    assert data.y[0][:, 0].tolist() == [1, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("offset", [0, 0.03])
def test_channels_in_rows_of_their_own(offset):
    inputs = pd.DataFrame({"t": T[4::4] + offset, "u": INDEX[4::4]})
    log = pd.concat([inputs, pd.DataFrame({"t": T, "y": INDEX})]).sort_values("t", kind="stable")
    data = ts.read(log, "u", "y")
    assert data.dt == 0.1 and "before every input had a value" in data.notes[0]
    np.testing.assert_array_equal(np.hstack(data.u + data.y)[1:], np.c_[INDEX // 4 * 4, INDEX][5:])


def test_a_slow_output_is_measured_once_for_each_reading():
    outputs = pd.DataFrame({"t": T[:-5:5] + 0.04, "y": T[:-5:5]})
    data = ts.read(pd.concat([pd.DataFrame({"t": T, "u": T}), outputs]).sort_values("t"), "u", "y")
    assert np.array_equal(np.flatnonzero(~np.isnan(data.y[0])), INDEX[:-5:5])


def test_sensors_that_take_turns_in_one_column_are_refused():
    with pytest.raises(ValueError, match="each time has 2 rows"):
        load(T.repeat(2), y=np.c_[T, T + 50].ravel())


def test_notes_are_in_seconds_when_the_stamps_count_ticks():
    data = load(np.delete(INDEX, 7) * 4000, dt=0.004)
    assert (data.dt, data.samples) == (0.004, N) and "grid of 0.004 s" in data.notes[0]


def test_irregular_logs_share_one_grid():
    logs = [np.cumsum(noise(0.02, high, 1)) for high in (0.17, 0.2)]
    frames = [pd.DataFrame({"t [s]": t, "y": t}) for t in logs]
    for dt in None, 0.11:
        data = ts.read(frames, outputs="y", dt=dt)
        assert data.dt == (dt or ts.read(frames[0], outputs="y").dt)
        assert np.nanmedian(np.diff(data.y[1][:, 0])) == pytest.approx(data.dt)


@pytest.mark.parametrize("wanders", [False, True])
def test_a_jittered_log_gives_the_true_plant(wanders):
    rng = np.random.default_rng(0)
    off = rng.uniform(-1, 1, 1500)
    t = np.cumsum(0.1 + 0.07 * off) if wanders else np.arange(1500) / 10 + 0.04 * off
    u, y = rng.normal(size=150).repeat(10), np.zeros(1500)
    for k, decay in enumerate(np.exp(-np.diff(t) / 0.8)):
        y[k + 1] = decay * y[k] + (1 - decay) * 2 * u[k]
    data = load(t, u, y + 0.01 * rng.normal(size=1500))
    model = ts.fit(data, "n4sid-em", 1, progress=False)
    assert model.to_control().system.dcgain() == pytest.approx(2, rel=0.02)
    assert -model.dt / np.log(model.linear.poles.real.max()) == pytest.approx(0.8, rel=0.04)
    assert data.notes[0] in str(model.summary)
