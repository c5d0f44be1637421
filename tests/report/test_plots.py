import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.signal import ss2tf

from theano_sysid.report import plots
from theano_sysid.report.drawing import MOST_POINTS, thinned
from theano_sysid.report.evaluation import Evaluation


@pytest.fixture
def ax():
    return Figure().subplots()


def test_prediction_draws_the_run_that_was_scored(model, data, ax):
    assert plots.plot_prediction(Evaluation(model, data), "speed", ax) is ax
    measured, predicted = ax.lines
    np.testing.assert_allclose(measured.get_xdata(), 0.02 * np.arange(1000))
    assert np.array_equal(measured.get_ydata(), data.y[0][:, 0])
    assert np.array_equal(predicted.get_ydata(), model.simulate(data.u[0], data.y[0][:50])[:, 0])


def test_error_against_horizon_agrees_with_predict(model, data, ax):
    u, y = data.u[0], data.y[0].copy()
    y[::7] = np.nan
    rmse = (
        plots.plot_horizon(Evaluation(model, data.with_records(u, y)), ax=ax).lines[0].get_ydata()
    )
    origins = np.arange(50, len(y) - len(rmse) + 1)
    for horizon in 1, 2, 30:
        errors = (y - model.predict(u, y, horizon))[origins + horizon - 1]
        assert rmse[horizon - 1] == pytest.approx(np.sqrt(np.nanmean(errors**2)))


def test_correlations_are_of_one_step_errors(model, data, ax):
    errors = (data.y[0] - model.predict(data.u[0], data.y[0]))[50:, 0]
    plots.plot_cross_correlation(Evaluation(model, data), "speed", "volt", ax)
    drawn = dict(ax.collections[-1].get_offsets().tolist())
    assert drawn[2] == pytest.approx(np.corrcoef(errors[2:], data.u[0][50:-2, 0])[0, 1], abs=2e-3)


def test_bode_and_poles_agree_with_the_transfer_function(model, ax):
    (numerator,), denominator = ss2tf(*model.linear[:4])
    gain, phase = plots.plot_bode(model, axes=Figure().subplots(2))
    hertz, decibels = gain.lines[0].get_data()
    z = np.exp(2j * np.pi * hertz * 0.02)
    drawn = 10 ** (decibels / 20) * np.exp(1j * np.radians(phase.lines[0].get_ydata()))
    np.testing.assert_allclose(drawn, np.polyval(numerator, z) / np.polyval(denominator, z))
    assert hertz[-1] == pytest.approx(25)
    poles = plots.plot_poles(model, ax).lines[0].get_xydata() @ [1, 1j]
    np.testing.assert_allclose(np.sort_complex(poles), np.sort_complex(np.roots(denominator)))


def test_thinning_keeps_the_peaks():
    y = np.zeros(100_003)
    y[[777, 100_002]] = -4, 9
    _, kept = thinned(np.arange(len(y)), y)
    assert (len(kept), kept.min(), kept.max()) == (MOST_POINTS, -4, 9)


def test_an_unknown_channel_lists_the_others(model, data, ax):
    with pytest.raises(ValueError, match=r"no channel 'rpm'; choose from \[speed\]"):
        plots.plot_prediction(Evaluation(model, data), "rpm", ax)
