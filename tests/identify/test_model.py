"""Using a fitted model, for every method."""

import copy
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.signal import dlsim

import theano_sysid as ts
from theano_sysid.model import forecast

FIXTURES = Path(__file__).parent / "fixtures"


def rmse(a, b):
    return np.sqrt(np.nanmean((a - b) ** 2))


def test_free_run_is_near_the_noise_in_the_users_units(model, unseen):
    u, y = unseen
    y_hat = model.simulate(u, y[:50])
    assert y_hat.shape == y.shape
    assert not (y_hat == y).any()
    assert rmse(y_hat[50:], y[50:]) < (1.2 if model.method == "rnn" else 0.36)


def test_a_start_far_from_rest_is_caught_by_y_init(model, unseen):
    u, y = unseen
    start = 12 + np.argmax(np.abs(y[12:] - 1e6) > 2.5 * y.std())
    u, y = u[start - 12 :], y[start - 12 :]
    assert rmse(model.simulate(u, y[:12])[12:17], y[12:17]) < 0.1 * np.abs(y[12] - 1e6)


@pytest.mark.parametrize("horizon", [1, 2, 7, 100])
def test_a_prediction_is_a_free_run_from_older_measurements(model, unseen, horizon, monkeypatch):
    monkeypatch.setattr(forecast, "_STEPS_A_CALL", 16)
    u, y = (signal[:60] for signal in unseen)
    expected = [model.simulate(u, y[: max(t - horizon + 1, 0)])[t] for t in range(60)]
    np.testing.assert_allclose(model.predict(u, y, horizon), expected, rtol=0, atol=1e-8)


def test_stepping_gives_the_forecast(model, unseen):
    u, y = (signal[:150] for signal in unseen)
    stepper = model.stepper()
    rows = [stepper.step(u[t], y[t]) for t in range(50)]
    twin = copy.deepcopy(stepper)
    with pytest.raises(ValueError, match="must be finite"):
        stepper.step(np.nan)
    with pytest.raises(ValueError, match="has 2 values; expected 1"):
        stepper.step([5.0, 5.0])
    rows += [stepper.step(float(u_t)) for u_t in u[50:, 0]]
    np.testing.assert_array_equal(rows, model.simulate(u, y[:50]))
    np.testing.assert_array_equal(twin.step(u[50]), rows[50])


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_intervals_cover_unseen_data(model, unseen, level):
    u, y = unseen
    for low, high in (
        model.predict_interval(u, y, 1, level),
        model.predict_interval(u, y, 10, level),
        model.simulate_interval(u, y[:50], level),
    ):
        assert ((low <= y) & (y <= high))[50:].mean() == pytest.approx(level, abs=(1 - level) / 1.5)


def test_scores_against_their_definitions(model, unseen):
    u, y = unseen
    score = model.score(ts.Dataset(u, y))["speed"]
    error = rmse(model.simulate(u, y[:50])[50:], y[50:])
    squares = ((model.simulate(u, y[:1500]) - y) / model.whitening.y_scale) ** 2
    losses = squares[50:1500].mean(), squares[1500:].mean(), squares[50:].mean()
    assert score == pytest.approx((error, 100 * (1 - error / y[50:].std()), *losses))


def test_inputs_of_three_times_the_range_are_told_and_stay_bounded(model, unseen):
    u = 3 * (unseen[0] - 5) + 5
    with pytest.warns(ts.ExtrapolationWarning, match="'volt' leaves the range"):
        assert np.abs(model.simulate(u) - 1e6).max() < 10 * np.ptp(unseen[1])
    with pytest.warns(ts.ExtrapolationWarning):
        model.stepper().step(50.0)


def test_misuse_names_its_cause(model, unseen):
    u, y = unseen
    for call, message in [
        (lambda: model.simulate(u.T), r"\(1, 3000\)"),
        (lambda: model.simulate(u[:5], y), "more than the 5"),
        (lambda: model.predict(u, y[:9]), "3000 samples but y has 9"),
        (lambda: model.predict(u, y, 0), "horizon"),
        (lambda: model.simulate(u * np.nan), "row 0"),
        (lambda: model.simulate_interval(u, level=95), "level"),
        (lambda: model.score(ts.Dataset(u, y, dt=1.0)), "sampled every 1 s"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_conversion_keeps_the_response_and_its_offsets(model, unseen):
    if model.method != "n4sid-em":
        np.testing.assert_allclose(model.to_control().system.dcgain(), model.gain.item())
        return
    u = unseen[0]
    system, u_offset, y_offset = model.to_scipy()
    y = dlsim(system, u - u_offset)[1] + y_offset
    np.testing.assert_allclose(y[200:], model.simulate(u)[200:], rtol=0, atol=1e-6)
    other = model.to_control().system
    assert (other.dt, other.input_labels, other.output_labels) == (0.02, ["volt"], ["speed"])
    assert other.dcgain() == pytest.approx(10 * 0.3 / 0.2, rel=0.03)


def test_the_file_holds_the_whole_model(model, unseen, tmp_path):
    u, y = unseen
    model.save(tmp_path / "rig.h5")
    for other in ts.load(tmp_path / "rig.h5"), pickle.loads(pickle.dumps(model)):
        assert (other.summary, other.dt, other.input_names) == (model.summary, 0.02, ("volt",))
        np.testing.assert_array_equal(other.predict_interval(u, y), model.predict_interval(u, y))


@pytest.mark.parametrize(
    "name", ["linear_format_1", "rnn_format_1", "ensemble_format_1", "delayed_format_2"]
)
def test_files_of_every_format_open_and_save_again(name, tmp_path):
    ts.load(FIXTURES / f"{name}.h5").save(tmp_path / "again.h5")
    u, y, expected = np.loadtxt(FIXTURES / f"{name}.csv", delimiter=",", unpack=True)
    first, again = map(ts.load, (FIXTURES / f"{name}.h5", tmp_path / "again.h5"))
    np.testing.assert_allclose(first.simulate(u, y[:10])[:, 0], expected, rtol=1e-9)
    np.testing.assert_array_equal(first.simulate_interval(u), again.simulate_interval(u))
    assert "Held-out RMSE" in str(first.summary)


def test_a_run_from_rest_stays_there(model):
    u = np.full(400, 5.8)
    np.testing.assert_allclose(
        model.simulate(u, at_rest=True) - model.simulate(u)[-1], 0, atol=0.01
    )


def test_a_damaged_file_is_refused(tmp_path):
    whole, path = (FIXTURES / "rnn_format_1.h5").read_bytes(), tmp_path / "rig.h5"
    with h5py.File(FIXTURES / "rnn_format_1.h5") as file:
        at = file["weights/W_s"].id.get_chunk_info(0).byte_offset
    for damaged in whole[: len(whole) // 2], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            ts.load(path)
