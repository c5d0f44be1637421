from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from theano_sysid import Dataset
from theano_sysid.families.rnn.settings import RnnSettings, Run
from theano_sysid.families.rnn.training import predict_halves, train_rnns
from theano_sysid.graphs.architecture import Network
from theano_sysid.graphs.rnn import Rnn
from theano_sysid.optimise.schedule import inverse_sigmoid
from theano_sysid.optimise.scores import paper_losses
from theano_sysid.optimise.windows import FED, RecordTable, Walks

SMALL = RnnSettings(
    state=16, batch=32, rate=2e-3, updates=1000, k=70, validate_every=100, pretrain_updates=1500
)


def records(seed, count=6):
    u = np.random.default_rng(seed).normal(size=(count, 300, 1))
    return Dataset(u, lfilter([0, 0.3], [1, -1.5, 0.7], u, axis=1))


def test_schedule_is_that_of_figure_5():
    epsilon = inverse_sigmoid([0, 15_202, 30_000, 10**7], 2000)
    np.testing.assert_allclose(epsilon, [2000 / 2001, 0.5, 0.00061, 0], atol=3e-5)


def test_total_loss_follows_from_the_other_two_as_in_table_1():
    error = np.sqrt(np.r_[np.full(50, 9.0), np.full(450, 0.0162), np.full(500, 0.0922)])[:, None]
    assert paper_losses(error, 0 * error) == pytest.approx((0.0162, 0.0922, 0.0562), abs=4e-5)


def numbered():
    """Records of 80, 300 and 1,000 samples whose outputs are their numbers."""
    lengths = 80, 300, 1000
    return Dataset([np.ones(n) for n in lengths], [np.full(n, i) for i, n in enumerate(lengths)])


def assert_each_in_one_record(table, starts, steps):
    y = table.rows[starts[..., None] + np.arange(steps), 1]
    assert np.array_equal(np.nanmin(y, -1), np.nanmax(y, -1))
    assert set(np.nanmax(y, -1).ravel()) == {0, 1, 2}


def test_walks_stay_inside_records_and_carry_only_along_them():
    table = RecordTable(numbered(), 50, "float32")
    walks = Walks(table, 50, 8, np.random.default_rng(0))
    starts, carry = map(np.concatenate, zip(walks.take(300), walks.take(200), strict=True))
    assert_each_in_one_record(table, starts[:, 0], 50)
    assert not carry[0].any()
    assert (np.diff(starts[:, 0], axis=0)[carry[1:]] == 50).all()
    coin, scored = walks.plan[starts[:, 1, :, None] + np.arange(50)].transpose(3, 0, 1, 2)
    assert (coin[~carry] == FED).all() and not scored[~carry].any() and scored[carry].all()
    assert (coin[carry] < 0.3).mean() == pytest.approx(0.3, abs=0.01)


def test_runs_learn_and_do_not_depend_on_their_companions():
    runs, test = [Run(0), Run(0, "causal"), Run(1, "causal"), Run(0, "literal")], records(2)
    trained = train_rnns(records(0), records(1, 2), SMALL, runs)
    u, y = np.stack(test.u), np.stack(test.y)
    for rnn in trained:
        assert paper_losses(y, predict_halves(network(rnn.weights), u, y)).total < 0.05 * y.var()
        assert rnn.best_update == rnn.updates[rnn.validation_curve.argmin()]
        assert {w.dtype for w in rnn.weights.values()} == {np.dtype("float32")}
    (alone,) = train_rnns(records(0), records(1, 2), SMALL, runs[2:3])
    assert np.array_equal(alone.validation_curve, trained[2].validation_curve)
    assert not np.array_equal(alone.validation_curve, trained[1].validation_curve)


def test_causal_pretraining_alone_gives_a_model():
    test = records(2)
    (rnn,) = train_rnns(records(0), records(1, 2), replace(SMALL, updates=0), [Run(0, "causal")])
    u, y = np.stack(test.u), np.stack(test.y)
    assert paper_losses(y, predict_halves(network(rnn.weights), u, y)).inference < 0.1 * y.var()


def test_divergence_is_reported():
    (rnn,) = train_rnns(records(0), records(1, 2), replace(SMALL, rate=1e30), [Run(0)])
    assert rnn.diverged


def network(weights):
    states, inputs = weights["W_u"].shape
    return Network(Rnn(inputs, len(weights["C"]), states), weights)
