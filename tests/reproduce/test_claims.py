from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_rel
from theano_sysid.reproduce.claims import CLAIMS, paired_ratio
from theano_sysid.reproduce.paper import PRETRAINED, SYSTEM_NAMES


@pytest.fixture
def sheet(made_up):
    return {system: made_up(system).methods for system in SYSTEM_NAMES}


def test_verdicts_on_the_papers_own_tables(sheet):
    # Its own ratios for the last claim are 9.8 and 1.496.
    assert [claim.verdict(sheet) for claim in CLAIMS] == ["holds"] * 4 + ["fails"]


@pytest.mark.parametrize(
    ("losses", "verdict"),
    [
        ([0.075, 0.07, 0.08], "holds"),
        ([0.035, 0.04, 0.045], "fails"),
        ([0.05, 0.07, 0.08], "undecided"),
        ([0.055, 0.0565, 0.057], "on the line"),
        ([0.07, 0.08], "undecided"),
        ([0.01] + [np.inf] * 9, "holds"),
    ],
)
def test_the_whole_interval_must_clear_the_line(sheet, losses, verdict):
    methods = sheet["linear_msd"]  # N4SID–EM has 0.0562.
    methods[PRETRAINED] = replace(methods[PRETRAINED], total_loss=np.array(losses))
    assert CLAIMS[0].verdict(sheet) == verdict


def test_pairs_cancel_what_their_records_share():
    rng = np.random.default_rng(1)
    top, bottom = rng.lognormal(size=12) * rng.lognormal([[0.1], [0]], 0.05, size=(2, 12))
    expected = ttest_rel(np.log(top), np.log(bottom)).confidence_interval()
    np.testing.assert_allclose(paired_ratio(top, bottom)[1:], np.exp(expected))
    assert paired_ratio(top, bottom)[1] > 1


def test_two_diverged_methods_say_nothing():
    assert paired_ratio(np.full(4, np.inf), np.full(4, np.inf))[1:] == (0, np.inf)
