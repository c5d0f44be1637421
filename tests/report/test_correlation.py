import numpy as np
import pandas as pd
from scipy.signal import lfilter

from theano_sysid.report.correlation import autocorrelation, cross_correlation


def by_pairs(later, earlier, lag):
    a, b = np.concatenate(later), np.concatenate(earlier)
    products = [
        (x[t + lag] - np.nanmean(a)) * (z[t] - np.nanmean(b))
        for x, z in zip(later, earlier, strict=True)
        for t in range(len(x))
        if 0 <= t + lag < len(x)
    ]
    return np.nanmean(products) / np.nanstd(a) / np.nanstd(b), np.isfinite(products).sum()


def test_pairs_skip_missing_samples_and_never_span_a_join():
    rng = np.random.default_rng(0)
    u = [rng.normal(3, 2, size) for size in (60, 3, 90)]
    e = [np.where(rng.random(len(x)) < 0.3, np.nan, np.roll(x, 2) + 5) for x in u]
    auto, cross = autocorrelation(e, 6), cross_correlation(e, u, 6)
    values, pairs = np.transpose([by_pairs(e, e, lag) for lag in range(1, 7)])
    np.testing.assert_allclose(auto.values, values)
    np.testing.assert_allclose(auto.band, 2.5758 / np.sqrt(pairs), rtol=1e-4)
    np.testing.assert_allclose(cross.values, [by_pairs(e, u, lag)[0] for lag in range(-6, 7)])
    assert cross.lags[cross.values.argmax()] == 2


def test_a_long_record_agrees_with_pandas():
    x = lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=50_000))
    expected = [pd.Series(x).autocorr(lag) for lag in range(1, 6)]
    np.testing.assert_allclose(autocorrelation([x], 5).values, expected, atol=1e-3)


def test_the_band_holds_99_percent_for_independent_coloured_signals():
    signals = lfilter([1], [1, -0.8], np.random.default_rng(2).normal(size=(300, 2, 1000)))
    found = [cross_correlation([a], [b], 20) for a, b in signals]
    assert 0.004 < np.mean([np.abs(c.values) > c.band for c in found]) < 0.02


def test_huge_errors_do_not_pass_for_white():
    ramp = np.arange(50.0)
    huge, plain = (autocorrelation([x], 3).values for x in (1e300 * ramp, ramp))
    np.testing.assert_allclose(huge, plain)


def test_nothing_to_correlate_gives_nan():
    for signal in np.ones(20), np.full(20, np.nan):
        assert np.isnan(autocorrelation([signal], 3).values).all()
