import ctypes
import json
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import theano_sysid as ts
from theano_sysid.control.export import export
from theano_sysid.control.names import c_comment, identifier

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wshadow", "-Wvla", "-O1"]
HOSTILE = ('*/ #error out /* ??/\n"""\\', "température\\\n#error \x00 $name \u202e")


class CModel:
    """The compiled export, with the methods of the NumPy one."""

    def __init__(self, model, folder, name=None):
        if not shutil.which("cc"):
            pytest.skip("no C compiler")
        source, _ = export(model, "c", folder, name)
        self.path = folder / "model.so"
        command = ["cc", *STRICT, "-I", folder, "-shared", "-fPIC", source, "-o", self.path, "-lm"]
        subprocess.run(command, check=True)
        self.library, self.name = ctypes.CDLL(str(self.path)), source.stem
        self.y_hat = np.zeros(len(model.output_names))
        self.state = np.full(model.runner.state_size + len(self.y_hat), 7.0)
        self.reset()

    def call(self, function, *arrays):
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (self.state, *arrays)]
        return self.library[f"{self.name}_{function}"](*pointers)

    def reset(self):
        self.call("reset")

    def correct(self, y):
        if self.call("correct", np.array(y, float)):
            raise ValueError("refused")

    def step(self, u):
        if self.call("step", np.array(u, float), self.y_hat):
            raise ValueError("refused")
        return self.y_hat.copy()


def numpy_module(model, folder, name=None):
    (path,) = export(model, "numpy", folder, name)
    return runpy.run_path(path)


@pytest.fixture(params=["c", "numpy"])
def exported(request, tmp_path):
    if request.param == "c":
        return lambda model, name=None: CModel(model, tmp_path, name)
    return lambda model, name=None: numpy_module(model, tmp_path, name)["Model"]()


def record(model, steps=1000):
    """Measured at first, then with holes, then not at all."""
    rng, w = np.random.default_rng(1), model.whitening
    u = w.u_mean + w.u_scale * rng.normal(size=(steps, len(w.u_mean)))
    y = w.restore(rng.normal(size=(steps, len(w.y_mean))))
    y[20:][rng.random(y[20:].shape) < 0.3] = np.nan
    y[steps // 2 :] = np.nan
    return u, y


def assert_follows(ours, model):
    stepper, got, expected = model.stepper(), [], []
    for u, y in zip(*record(model), strict=True):
        if not np.isnan(y).all():
            ours.correct(y)
        got.append(ours.step(u))
        expected.append(stepper.step(u, y))
    assert (np.abs(np.subtract(got, expected)) < 1e-9 * np.std(expected, axis=0)).all()


def test_follows_the_stepper_and_resets(exported, make_model, kind):
    model = make_model(kind)
    ours = exported(model)
    assert_follows(ours, model)
    ours.correct([1.0, 2.0])
    ours.reset()
    np.testing.assert_allclose(ours.step([1, 2]), model.stepper().step([1, 2]))


@pytest.mark.parametrize("family", ["linear", "rnn"])
def test_a_model_with_no_input(exported, make_model, family):
    model = make_model(family, inputs=0, outputs=1)
    assert_follows(exported(model), model)


def test_a_fitted_model_with_offsets(exported):
    rng = np.random.default_rng(0)
    u = rng.normal(size=400)
    y = np.convolve(u, 0.8 ** np.arange(30))[:400] + 0.05 * rng.normal(size=400)
    model = ts.fit(ts.Dataset(u + 5, y + 1e3), "n4sid-em", order=1, progress=False)
    assert_follows(exported(model), model)


def test_a_refused_sample_changes_nothing(exported, make_model):
    model = make_model("residual")
    ours = exported(model)
    with pytest.raises(ValueError):
        ours.step([np.nan, 0])
    with pytest.raises(ValueError):
        ours.correct([np.inf, 0])
    assert_follows(ours, model)


@pytest.mark.parametrize("name", ["int", "2 é/../*/", "math", "numpy", "模型"])
def test_hostile_names_stay_text(exported, make_model, tmp_path, name):
    model = replace(make_model("linear"), input_names=HOSTILE, output_names=HOSTILE[::-1])
    np.testing.assert_allclose(exported(model, name).step([1, 2]), model.stepper().step([1, 2]))
    assert not {path.stem for path in tmp_path.iterdir()} & {"math", "numpy"}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(alphabet='*/?\\\n"_1aé ', max_size=12))
def test_any_text_is_harmless(text):
    comment = c_comment(text)
    assert json.loads(comment) == text
    assert not re.search(r"\*/|/\*|\?\?|\n", comment)
    assert re.fullmatch("[A-Za-z][A-Za-z0-9_]*", identifier(text))


def test_the_numpy_file_simulates_and_keeps_names(make_model, tmp_path):
    model = replace(make_model("ensemble"), input_names=HOSTILE)
    module, (u, y) = numpy_module(model, tmp_path), record(model, 100)
    assert module["INPUTS"] == HOSTILE
    np.testing.assert_allclose(module["simulate"](u, y[:30]), model.simulate(u, y[:30]))
    check = "import model, sys; assert not {'theano_sysid', 'aesara', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, check=True)


def test_only_earlier_exports_are_replaced(make_model, tmp_path):
    model = make_model("linear")
    source, header = export(model, "c", tmp_path / "new", "rig")
    assert export(model, "c", tmp_path / "new", "rig") == [source, header]
    with pytest.raises(ValueError, match="would destroy the input"):
        export(model, "c", tmp_path / "new", "rig", protect=[header])
    source.unlink()
    header.write_text("mine")
    with pytest.raises(ValueError, match="no earlier export"):
        export(model, "c", tmp_path / "new", "rig")
    assert header.read_text() == "mine"
    assert list(header.parent.iterdir()) == [header]
    with pytest.raises(OSError, match="cannot make the folder"):
        export(model, "c", header)
    with pytest.raises(ValueError, match="choose from c, numpy"):
        export(model, "rust", tmp_path)
