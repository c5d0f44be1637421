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


@pytest.mark.parametrize(
    ("columns", "dt"),
    [
        ({"TimeUS": 73_000_411 + INDEX * 2500}, 0.0025),
        ({"time_boot_ms": 811 + INDEX * 20}, 0.02),
        ({"t": [f"{k / 1000 - 0.1:.4e}" for k in INDEX]}, 0.001),
        ({"millis": 811 + INDEX * 20}, 0.02),
        ({"Ts": INDEX * 0 + 4, "loop_time": 1 + INDEX % 2}, None),
        ({"Step_Time(s)": INDEX % 4, "Test_Time(s)": INDEX * 30}, 30),
        ({"Zeit": DATES.strftime("%d.%m.%Y %H.%M.%S")}, 10),
        ({"Datum": DATES.strftime("%d.%m.%Y"), "Uhr": DATES.strftime("%H:%M:%S")}, 10),
        ({"Date": DATES.strftime("%m/%d/%Y"), "Time": DATES.strftime("%I:%M:%S %p")}, 10),
        ({"Time": DATES.strftime("%H.%M.%S")}, 10),
        ({"Time": DATES.strftime("%H:%M:%S:250")}, 10),
        ({"": DATES}, 10),
        ({"Time": INDEX * 1800}, 1800),
        *(({"timestamp": (1_741_944_600_000 + INDEX * 8) * 1000**n}, 0.008) for n in range(3)),
    ],
)
def test_time_under_other_names_and_in_other_forms(load, columns, dt):
    assert load(columns).dt == dt


@pytest.mark.parametrize(
    ("stamps", "unit", "dt"),
    [
        (48_213_377 + INDEX * 4000, "us", 0.004),
        (1_548_213_377 + INDEX * 4000, "us", 0.004),
        (1_548_213_377_000 + INDEX * 4_000_000, "ns", 0.004),
        (INDEX * 20, "ms", 0.02),
        (INDEX * 20, "s", 20),
        (1013 + INDEX * 5, "ms", 0.005),
        (1013 + INDEX * 300, "ms", 0.3),
        (45352 + INDEX / 8640, "d", 10),
    ],
)
def test_bare_numbers_that_may_not_be_seconds_need_a_unit(load, stamps, unit, dt):
    with pytest.raises(ValueError, match=r"row 2: the unit of time column 't'.*time_unit="):
        load({"t": stamps})
    assert load({"t": stamps}, time_unit=unit).dt == pytest.approx(dt)
    assert load({"t": stamps}, dt=7).dt == 7


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        ([0, 1, np.nan, 3], "row 4, column 't': the time is missing"),
        (INDEX * 0, "row 2, column 't': time stands still"),
        (np.random.default_rng(0).permutation(N) / N, "runs backwards.*sort the rows"),
        ([f"01/{month:02}/2024" for month in range(1, 7)], "day or the month"),
    ],
)
def test_unclear_time_is_refused(load, stamps, message):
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
    assert np.isnan(read(frame.drop(index[7]), outputs="y").y[0][7])
