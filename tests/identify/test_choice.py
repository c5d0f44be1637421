"""Which of the trained models reach the user, and what their mean knows of its members."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from theano_sysid.compiler.cpu.runner import CpuRunner
from theano_sysid.families.family import Finished, Trial
from theano_sysid.graphs.architecture import Network
from theano_sysid.graphs.losses import prediction_loop
from theano_sysid.model.forecast import predict_ahead
from theano_sysid.model.intervals import Replicates
from theano_sysid.optimise.networks import averaged, blank, towards_each_member
from theano_sysid.select import evidence
from theano_sysid.select.comparison import Comparison
from theano_sysid.select.outcome import Outcome, Result, finish

COMPARISON = Comparison(np.arange(1600) // 100, feedback=False)


def result(method, errors, most_members=1, deviance=0):
    """Of models with these pairs of errors: held out, and once an observer finds the state."""

    def finished(members):
        cold = min(cold for _, cold in members)
        return Finished(None, [], (), None, str(members), 1, "stable", (), 2 * np.log(cold))

    family = SimpleNamespace(
        method=method, is_nonlinear=method == "residual", most_members=most_members,
        finish=finished, problem=SimpleNamespace(stop=lambda: False),
    )  # fmt: skip
    noises = np.random.default_rng(len(errors)).normal(size=(len(errors), 1600, 1))
    trials = (Trial(e, e[0] * x, None, deviance, 1) for e, x in zip(errors, noises, strict=True))
    return Result.of(family, COMPARISON, list(map(COMPARISON.score, trials)), most_members, [], [])


def chosen(networks):
    linear, residual = result("n4sid-em", [(1.0, 1.0)]), result("residual", networks)
    losses = {"n4sid-em": linear.mean.behind(residual.mean)[0], "residual": 0.0}
    return finish(Outcome(residual, [linear, residual], losses, COMPARISON))


def test_a_network_with_no_observer_gives_way_to_the_next_and_not_to_the_linear_model():
    outcome, finished = chosen([(0.1, np.inf), (0.2, 0.2), (0.3, 0.3)])
    assert finished.description == "[(0.2, 0.2)]"
    assert np.exp(outcome.losses["n4sid-em"] / 2) == pytest.approx(5, rel=0.1)


@pytest.mark.parametrize(("deviance", "winner"), [(-800, "residual"), (0, "n4sid-em")])
def test_a_reserve_that_is_behind_with_a_known_state_is_tried_if_likelier(deviance, winner):
    linear = result("n4sid-em", [(1.0, 2.0)])
    residual = result("residual", [(0.1, 5.0), (1.2, 1.2)], deviance=deviance)
    losses = {"n4sid-em": linear.mean.behind(residual.mean)[0], "residual": 0.0}
    outcome, _ = finish(Outcome(residual, [linear, residual], losses, COMPARISON))
    assert outcome.winner.family.method == winner


def test_the_summary_says_when_every_better_network_lacked_an_observer():
    outcome, _ = chosen([(0.1, np.inf), (0.2, 3.0), (1.1, 0.5)])
    assert outcome.winner.family.method == "n4sid-em"
    assert "observer" in evidence.reason(outcome, "auto")


@pytest.mark.parametrize(
    ("deviance", "in_use", "winner"),
    [(-800, 1.2, "residual"), (-80, 1.2, "n4sid-em"), (-800, 3.0, "n4sid-em")],
)
def test_a_likelier_network_wins_if_the_linear_model_fails_in_use(deviance, in_use, winner):
    linear = result("n4sid-em", [(1.0, 4.0)])
    residual = result("residual", [(1.2, in_use)], deviance=deviance)
    losses = {"n4sid-em": 0.0, "residual": residual.mean.behind(linear.mean)[0]}
    outcome, _ = finish(Outcome(linear, [linear, residual], losses, COMPARISON))
    assert outcome.winner.family.method == winner
    assert ("observer" in evidence.reason(outcome, "auto")) == (winner == "residual")


def test_a_mean_takes_all_but_the_clearly_worse():
    team = result("residual", [(size, 1) for size in (1.0, 1.02, 1.04, 2.0)], 10)
    assert [each.trial.candidate[0] for each in team.members] == [1.0, 1.02, 1.04]


def test_a_mean_is_unsure_by_the_variance_of_its_members():
    rng = np.random.default_rng(0)
    empty = blank(1, 2, 2, 3)
    members = [
        Network(
            empty.architecture, {n: rng.normal(0, 0.3, w.shape) for n, w in empty.weights.items()}
        )
        for _ in range(3)
    ]
    u, y, mean = rng.normal(size=(40, 1)), np.full((40, 2), np.nan), averaged(members)
    predict, loop = partial(predict_ahead, u=u, y=y, horizon=1), empty.architecture
    each = [predict(CpuRunner(prediction_loop(loop, "float64"), m.weights)) for m in members]
    replicates, expected = Replicates.of(mean, towards_each_member(mean)), np.var(each, axis=0)
    assert_allclose(replicates.variances(mean, predict), expected, rtol=1e-4)

    # No more than half of the held-out error is put down to the weights.
    scales = replicates.calibration(mean, predict, expected.mean(axis=0) * [0.2, 5])
    calibrated = replicates._replace(scales=scales).variances(mean, predict)
    assert_allclose(calibrated, expected * [0.1, 1], rtol=1e-3)
