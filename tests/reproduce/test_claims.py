from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import bootstrap
from theano_sysid.reproduce.claims import CLAIMS, ratio_of_medians
from theano_sysid.reproduce.paper import PRETRAINED, SYSTEM_NAMES


@pytest.fixture
def sheet(made_up):
    return {system: made_up(system).methods for system in SYSTEM_NAMES}


def test_verdicts_on_the_papers_own_tables(sheet):
    # Its filtering ratio is 9.8 and its inference ratio 1.496: both within the seeds' 2%.
    assert [CLAIMS[n].verdict(sheet) for n in (0, 1, 2, 4)] == ["holds"] * 3 + ["undecided"]
    # On the nonlinear spring pretraining is 8% worse, which 2% either way takes past the line.
    assert [c.judge(sheet).verdict for c in CLAIMS[3].comparisons] == [
        "holds",
        "undecided",
        "holds",
    ]


@pytest.mark.parametrize(
    ("losses", "verdict"),
    [
        ([0.06, 0.07, 0.08], "holds"),
        ([0.03, 0.04, 0.05], "fails"),
        ([0.05, 0.07, 0.08], "undecided"),
        ([0.07, 0.08], "undecided"),
        ([0.01] + [np.inf] * 9, "holds"),
    ],
)
def test_the_whole_interval_must_clear_the_line(sheet, losses, verdict):
    methods = sheet["linear_msd"]  # N4SID–EM has 0.0562.
    methods[PRETRAINED] = replace(methods[PRETRAINED], total_loss=np.array(losses))
    assert CLAIMS[0].verdict(sheet) == verdict


def test_interval_matches_scipys_bootstrap():
    top, bottom = np.random.default_rng(1).lognormal(sigma=0.3, size=(2, 25))
    expected = bootstrap(
        (top, bottom),
        lambda a, b, axis: np.median(a, axis) / np.median(b, axis),
        method="percentile",
        random_state=2,
    ).confidence_interval
    np.testing.assert_allclose(ratio_of_medians(top, bottom)[1:], expected, rtol=0.02)


def test_two_diverged_methods_say_nothing():
    assert ratio_of_medians(np.full(4, np.inf), np.full(4, np.inf))[1:] == (0, np.inf)
