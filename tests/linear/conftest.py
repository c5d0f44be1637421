import numpy as np
import pytest

from theano_sysid.linear import StateSpace


class Plants:
    """Random models and their records, simulated without the code under test."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def model(self, n, m, p):
        normal = self.rng.standard_normal
        A = normal((n, n))
        A *= 0.85 / np.abs(np.linalg.eigvals(A)).max()
        Q, R, P0 = (
            0.05 * (F @ F.T + np.eye(len(F))) for F in map(normal, [(n, n), (p, p), (n, n)])
        )
        B, C, D, b, d, x0 = map(normal, [(n, m), (p, n), (p, m), n, p, n])
        return StateSpace(A, B, C, D, b, d, Q, R, x0, P0)

    def record(self, model, samples, missing=0.0):
        draw = self.rng.multivariate_normal
        u = self.rng.standard_normal((samples, model.B.shape[1]))
        w, y = draw(model.b, model.Q, samples), draw(model.d, model.R, samples)
        x = draw(model.x0, model.P0)
        for t in range(samples):
            y[t] += model.C @ x + model.D @ u[t]
            x = model.A @ x + model.B @ u[t] + w[t]
        y[self.rng.random(y.shape) < missing] = np.nan
        return u, y

    @staticmethod
    def posterior(model, u, y):
        """Condition the dense joint Gaussian: the states' mean and covariance, and log p(y)."""
        samples, n = len(y), model.order
        eye = np.eye(samples)
        spread = np.linalg.inv(np.eye(samples * n) - np.kron(np.eye(samples, k=-1), model.A))
        noise = np.kron(eye, model.Q)
        noise[:n, :n] = model.P0
        mean = spread @ np.r_[model.x0, (u[:-1] @ model.B.T + model.b).ravel()]
        covariance = spread @ noise @ spread.T
        seen = ~np.isnan(y.ravel())
        C = np.kron(eye, model.C)[seen]
        S = C @ covariance @ C.T + np.kron(eye, model.R)[np.ix_(seen, seen)]
        error = (y - u @ model.D.T - model.d).ravel()[seen] - C @ mean
        gain = covariance @ C.T @ np.linalg.inv(S)
        deviance = error @ np.linalg.solve(S, error) + np.linalg.slogdet(2 * np.pi * S)[1]
        covariance = (covariance - gain @ C @ covariance).reshape(samples, n, samples, n)
        return (mean + gain @ error).reshape(samples, n), covariance, -deviance / 2


@pytest.fixture
def plants():
    return Plants()
