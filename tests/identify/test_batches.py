"""Many records in one call of `simulate`."""

import numpy as np
import pytest

import theano_sysid as ts


@pytest.fixture
def u():
    return np.random.default_rng(0).normal(3, size=(13, 8000, 2))


def test_each_record_runs_as_it_would_alone(make_model, kind, u):
    model = make_model(kind)
    y_init = np.random.default_rng(1).normal(100, size=(13, 4, 2))
    y_init[3, 1] = np.nan
    alone = [model.simulate(*record) for record in zip(u, y_init, strict=True)]
    np.testing.assert_allclose(model.simulate(u, y_init), alone, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("start", [{}, {"y_init": [[101, 90]]}, {"at_rest": True}])
def test_candidate_inputs_share_a_start(make_model, u, start):
    model, u = make_model("linear"), u[:, :20]
    u[5, 0] = u[1, 0]
    alone = [model.simulate(record, **start) for record in u]
    for together in u, list(u), np.asfortranarray(u):
        np.testing.assert_allclose(model.simulate(together, **start), alone, rtol=1e-12)


def test_errors_name_the_record(make_model, u):
    model, u = make_model("linear"), u[:, :20]
    with pytest.raises(ValueError, match="y_init has 2 records but u has 13"):
        model.simulate(u, np.zeros((2, 5, 2)))
    with pytest.raises(ValueError, match="from 7 to 20 samples"):
        model.simulate([u[0], u[1, :7]])
    with pytest.raises(ValueError, match=r"u\[0\] has shape \(20, 1\)"):
        model.simulate(u[:, :, :1])
    with pytest.warns(ts.ExtrapolationWarning, match="u1"):
        model.simulate(u * [1, 1000])
    u[4, 9, 1] = np.nan
    with pytest.raises(ValueError, match=r"u\[4\], row 9, column 'u1' is nan"):
        model.simulate(u)
