"""One iteration of EM in dynamax, compiled, in double precision like ours."""

from typing import Any

import jax
import numpy as np
from dynamax.linear_gaussian_ssm import LinearGaussianSSM

from ..worker import Arrays, Work

jax.config.update("jax_enable_x64", True)


def em(u: np.ndarray, y: np.ndarray, **matrices: Any) -> Work:
    A, B, C, Q, R = (jax.device_put(matrices[name]) for name in "ABCQR")
    model = LinearGaussianSSM(len(A), len(C), u.shape[1])
    start, properties = model.initialize(
        initial_mean=np.zeros(len(A)), initial_covariance=np.eye(len(A)),
        dynamics_weights=A, dynamics_input_weights=B, dynamics_covariance=Q,
        emission_weights=C, emission_covariance=R,
    )  # fmt: skip
    # There the state of a sample takes that sample's input; here it takes the one before.
    # The output equation then has another regressor, so only the dynamics can be compared.
    arguments = jax.device_put((start, y, np.roll(u, 1, axis=0)))

    @jax.jit
    def iterate(parameters: Any, y: jax.Array, u: jax.Array) -> Any:
        sums, log_likelihood = model.e_step(parameters, y, u)
        batch = jax.tree.map(lambda value: jax.numpy.asarray(value)[None], sums)
        return model.m_step(parameters, properties, batch, None)[0], log_likelihood

    def run() -> Arrays:
        parameters, log_likelihood = jax.device_get(iterate(*arguments))
        new = parameters.dynamics
        estimates = {"A": new.weights, "B": new.input_weights, "Q": new.cov}
        changes = {name: value - matrices[name] for name, value in estimates.items()}
        return {"log-likelihood": log_likelihood, **changes}

    return Work(run, "jit")
