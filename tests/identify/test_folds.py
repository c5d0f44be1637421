"""Folds keep the repeats of an input together, and jackknife shifts keep the states' meaning."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from theano_sysid.families.alignment import aligned
from theano_sysid.families.family import Inputs
from theano_sysid.families.statespace import Candidate
from theano_sysid.optimise.networks import blank, centred, in_basis
from theano_sysid.optimise.samples import Samples
from theano_sysid.select.folds import Information
from theano_sysid.select.repeats import first_seen


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def samples_of(*records):
    records = [np.reshape(u, (len(u), -1)) for u in records]
    return Samples.of(records, [np.cumsum(u[:, :1], axis=0) for u in records])


@pytest.mark.parametrize("periods", [1.6, 2, 7.3])
def test_a_periodic_input_is_held_out_by_phase(rng, periods):
    u = np.resize(rng.normal(size=30).repeat(10), int(300 * periods))
    blocks = Information(samples_of(u + 0.05 * rng.normal(size=len(u)))).folds().blocks
    assert_array_equal(blocks[50:-300], blocks[350:])
    assert set(blocks[50:350]) == set(range(16))


def test_an_experiment_that_was_run_again_counts_as_the_first(rng):
    u, other = rng.normal(size=(2, 200, 2))
    places = first_seen(samples_of(other, u, 1.1 * u + 3))
    assert_array_equal(places, np.r_[:400, 200:400])


def test_inputs_that_do_not_repeat_keep_their_places(rng):
    t = np.arange(1000)
    sweep, walk = np.sin(t**2 / 4000), np.cumsum(rng.normal(size=1000))
    for u in sweep, walk, 1.0 * (t > 100), 0 * t, np.zeros((1000, 0)):
        assert_array_equal(first_seen(Samples.of([u.reshape(1000, -1 if u.size else 0)], [t])), t)


def test_a_shift_that_only_changes_the_basis_is_no_shift(rng):
    network = blank(1, 1, 3, 4)
    for name in ("A", "B", "b", "C", "V_x", "V_y", "W_x", "W_u", "c", "G"):
        network.weights[name] += 0.3 * rng.normal(size=network.weights[name].shape)
    samples = samples_of(rng.normal(size=500))
    candidate = Candidate(
        network, {}, {}, Inputs(samples, (0,), np.zeros((0, 1))), "output error", "stable",
        windows=samples.records, x0=rng.normal(size=(1, 3)),
    )  # fmt: skip
    small, turn, offset = 1e-7, rng.normal(size=(3, 3)), rng.normal(size=3)
    turned = in_basis(centred(network, small * offset), np.eye(3) + small * turn)
    basis_change = (candidate.pack(turned.weights) - candidate.w) / small
    real_change = candidate.pack({"D": 0.5})
    shifted = replace(
        candidate, shifts=[basis_change + real_change], x0_shifts=[-offset - candidate.x0 @ turn.T]
    )
    assert np.abs(basis_change).max() > 0.5
    assert_allclose(aligned(shifted).shifts[0], real_change, atol=0.01)
