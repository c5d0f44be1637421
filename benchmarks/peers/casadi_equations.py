"""A free run through `mapaccum` and its Jacobian, under MINPACK."""

import shutil
from contextlib import chdir
from tempfile import TemporaryDirectory

import casadi
import numpy as np

from ..oscillator import GUESS, estimated, rates, runge_kutta
from ..worker import Work, fastest


def estimate(u: np.ndarray, y: np.ndarray) -> Work:
    x, force, shares = casadi.SX.sym("x", 2), casadi.SX.sym("u"), casadi.SX.sym("p", len(GUESS))
    following = runge_kutta(lambda x: casadi.vertcat(*rates(x, force, shares * GUESS)), x)
    step = casadi.Function("step", [x, force, shares], [following, x[0]])
    z = casadi.MX.sym("z", len(GUESS) + 2)
    errors = step.mapaccum(len(u))(z[-2:], casadi.DM(u).T, z[:-2])[1].T - y
    slopes = casadi.densify(casadi.jacobian(errors, z, {"allow_reverse": False}))

    def build(form: str) -> Work:
        options = {
            "jit": True,
            "jit_cleanup": False,
            "jit_options": {"flags": ["-O2", "-march=native"]},
        }
        with TemporaryDirectory() as folder, chdir(folder):
            values, jacobian = (
                casadi.Function(name, [z], [each], options if form == "compiled C" else {})
                for name, each in (("values", errors), ("slopes", slopes))
            )
        return Work(
            lambda: estimated(lambda z: values(z).full().ravel(), lambda z: jacobian(z).full(), y),
            form,
        )

    forms = ["interpreted", *["compiled C"] * bool(shutil.which("gcc"))]
    return build(fastest(forms, build))
