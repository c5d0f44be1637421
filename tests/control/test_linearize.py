from dataclasses import replace

import numpy as np
import pytest


def differences(model, state, u, order):
    """[[A, B], [C, D]] by central differences of the stepper."""

    def results(change):
        stepper = model.stepper()
        stepper.state = state + np.pad(change[:order], (0, len(state) - order))
        y_hat = stepper.step(u + change[order:])
        return np.concatenate([stepper.state[:order], y_hat])

    steps = 1e-5 * np.eye(order + len(u))
    return np.transpose([(results(step) - results(-step)) / 2e-5 for step in steps])


@pytest.mark.parametrize("inputs", [0, 2])
def test_jacobians_at_a_state(make_model, kind, inputs):
    model = make_model(kind, inputs)
    stepper, u = model.stepper(), model.whitening.u_mean + 0.3
    stepper.step(u, [101.0, 90.0])
    A, B, C, D, *_ = model.linearize(u, state=stepper.state)
    expected = differences(model, stepper.state, u, len(A))
    np.testing.assert_allclose(np.block([[A, B], [C, D]]), expected, atol=1e-7)


def test_the_equilibrium_of_an_input_and_of_an_output(make_model, kind):
    model, u, nudge = make_model(kind), np.array([3.2, 4.1]), np.array([1e-5, -2e-5])
    rest, nudged = (model.simulate(np.tile(v, (2000, 1)))[-1] for v in (u, u + nudge))
    A, B, C, D, u_offset, y_offset, *_ = model.linearize(u)
    np.testing.assert_allclose(y_offset, rest, rtol=1e-8)
    np.testing.assert_array_equal(u_offset, u)
    gain = C @ np.linalg.solve(np.eye(len(A)) - A, B) + D
    np.testing.assert_allclose(gain @ nudge, nudged - rest, rtol=1e-3)
    np.testing.assert_allclose(model.linearize(y=rest).u_offset, u, atol=1e-3)


def test_an_unstable_equilibrium(linear_model):
    found = linear_model([[1.1]], [[0.5]], [[1]], K=[[0.5]]).linearize(y=2.0)
    np.testing.assert_allclose([*found.u_offset, *found.poles], [-0.4, 1.1], rtol=1e-6)


def test_refusals(linear_model):
    integrator = linear_model([[1]], [[0.1]], [[1]])
    integrator = replace(integrator, summary=replace(integrator.summary, kind="integrating"))
    assert integrator.linearize().u_offset == pytest.approx(0)
    with pytest.raises(ValueError, match="no equilibrium"):
        integrator.linearize(1.0)
    with pytest.raises(ValueError, match="u has 2 values"):
        integrator.linearize([1, 2])
    with pytest.raises(ValueError, match="state must be"):
        integrator.linearize(0.0, state=[1.0])
