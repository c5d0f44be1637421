import numpy as np
import pandas as pd
import pytest

from theano_sysid.data.read import read

N = 400
INDEX = np.arange(N)
DATES = pd.date_range("2024-03-01 23:30", periods=N, freq="10s")


@pytest.fixture
def load(tmp_path):
    def load(columns, **options):
        frame = pd.DataFrame(columns)
        frame.assign(y=np.arange(len(frame))).to_csv(tmp_path / "a.csv", index=False)
        return read(tmp_path / "a.csv", outputs="y", **options)

    return load


@pytest.mark.parametrize(
    ("columns", "dt"),
    [
        ({"t": INDEX * 0.02}, 0.02),
        ({"T": INDEX * 0.02}, 0.02),
        ({"Time [ms]": INDEX * 5}, 0.005),
        ({"time (µs)": INDEX * 5}, 5e-6),
        ({"time_min": INDEX}, 60),
        ({"timestamp": 1.7e9 + INDEX * 0.01}, 0.01),
        ({"date": DATES}, 10),
        ({"time": pd.date_range("2024-03-31", periods=N, freq="h", tz="Europe/Paris")}, 3600),
        ({"time": DATES.strftime("%d.%m.%Y %H:%M:%S")}, 10),
        ({"time": DATES.strftime("%d/%m/%y %H:%M:%S")}, 10),
        ({"time": DATES.strftime("%m/%d/%Y %I:%M:%S %p")}, 10),
        ({"time": DATES.strftime("%H:%M:%S")}, 10),
        ({"Date": DATES.strftime("%d/%m/%Y"), "Time": DATES.strftime("%H:%M:%S")}, 10),
        ({"T": 20 + np.sin(INDEX)}, None),
        ({"T [K]": 290 + INDEX}, None),
    ],
)
def test_dt_from_the_time_column(load, columns, dt):
    assert load(columns).dt == dt


@pytest.mark.parametrize("dt", [1 / 3, 1 / 610.35, 1 / 800, 1 / 400, 1 / 60])
def test_rounded_stamps_are_even_but_a_gap_in_them_is_not(load, dt):
    stamps = np.round(INDEX * dt, 3)
    assert load({"t": stamps}).dt == pytest.approx(dt, rel=2e-3)
    with pytest.raises(ValueError, match=r"row 202.*jumps"):
        load({"t": np.delete(stamps, [200, 201])})


def test_jitter_is_tolerated(load):
    stamps = 0.1 * (INDEX + np.random.default_rng(0).uniform(-0.1, 0.1, N))
    assert load({"t": stamps}).dt == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        ([0, 1, 2, 4, 5], "row 5, column 't': time jumps by 2 s.*split_gaps=True"),
        ([0, 1, 2, 0, 1], "row 5, column 't': time runs backwards"),
        ([0, 1, 2, 2, 3], "row 5, column 't': time stands still"),
        ([0, 1, np.nan, 3], "row 4, column 't': the time is missing"),
        (INDEX // 10, "stands still.*resample"),
        (np.flatnonzero(np.random.default_rng(0).random(N) > 0.2), "uneven; resample"),
        (np.cumsum(np.where(INDEX < 250, 1, 1.2)), "row 25[12].*rate changes"),
        (1.7e12 + INDEX * 10, "unit of time column"),
        (45352 + INDEX / 8640, "unit of time column"),
        ([f"01/{month:02}/2024" for month in range(1, 7)], "day or the month"),
    ],
)
def test_uneven_or_unclear_time_is_refused(load, stamps, message):
    with pytest.raises(ValueError, match=message):
        load({"t": stamps})
    assert load({"t": stamps}, time=False, dt=2).dt == 2


def test_split_gaps_cuts_into_experiments(load):
    data = load({"clock": [0, 1, 2, 7, 8, 0, 1]}, time="clock", split_gaps=True)
    assert [y[:, 0].tolist() for y in data.y] == [[0, 1, 2], [3, 4], [5, 6]]
    assert data.dt == 1


def test_given_dt_beats_bare_numbers_but_not_a_stated_unit(load):
    assert load({"t": INDEX}, dt=0.5).dt == 0.5
    with pytest.raises(ValueError, match=r"every 1 s, but the dt given is 0\.5 s"):
        load({"t [s]": INDEX}, dt=0.5)


@pytest.mark.parametrize("index", [DATES, DATES.tz_localize("UTC"), DATES - DATES[0]])
def test_time_index_of_a_frame(index):
    frame = pd.DataFrame({"y": INDEX}, index)
    assert read(frame, outputs="y").dt == 10
    with pytest.raises(ValueError, match=r"row 7.*jumps"):
        read(frame.drop(index[7]), outputs="y")
