"""Real fits, on a few short records."""

import os
import signal
from dataclasses import asdict, replace
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from theano_sysid.reproduce import study
from theano_sysid.reproduce.jobs import Runner
from theano_sysid.reproduce.methods import Whitened, run_rnns
from theano_sysid.reproduce.results import SystemResults
from theano_sysid.reproduce.settings import StudySettings
from theano_sysid.reproduce.systems import SYSTEMS

import theano_sysid

TINY = "seeds=2 state=4 batch=16 updates=60 k=10 validate_every=20 pretrain_updates=10"
SETTINGS = StudySettings().changed(TINY.split())


@pytest.fixture(scope="module")
def problem():
    records = replace(SYSTEMS["linear_msd"], samples=400, counts=(3, 2, 2)).run()
    return study.Problem("linear_msd", "Linear", ("force",), ("position",), records)


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return Runner(tmp_path_factory.mktemp("jobs"), workers=1)


@pytest.fixture(scope="module")
def results(problem, runner):
    return study.run_study([problem], SETTINGS, runner)[0]


def assert_same_numbers(actual, expected):
    np.testing.assert_equal(asdict(actual)["methods"], asdict(expected)["methods"])


def test_the_linear_model_reaches_the_noise_floor(results, problem):
    test, scale = problem.records.test, problem.records.train.y.std()
    noise = ((test.y - test.y_clean) / scale) ** 2
    floor = [noise[:, 50:200].mean(), noise[:, 200:].mean(), noise[:, 50:].mean()]
    np.testing.assert_allclose(results.noise_floor, floor)
    linear = results.methods["n4sid_em"]
    assert linear.total_loss == pytest.approx(floor[2], rel=0.1)
    error = (linear.example_prediction - results.example_y)[50:] / scale
    assert np.mean(error**2) < 2 * floor[2]


def test_the_file_has_the_documented_layout_and_loads_unchanged(results, tmp_path):
    results.save(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        for method in ("rnn", "rnn_pretrained", "rnn_pretrained_causal"):
            assert len(set(file[method]["total_loss"])) == 2
            assert file[method]["curves/validation_curve"].shape[0] == 2
            assert file[method]["weights/W_s"].shape == (4, 4)
    np.testing.assert_equal(asdict(SystemResults.load(tmp_path / "a.h5")), asdict(results))


def test_a_sweep_shares_the_studys_jobs_and_changes_its_settings(results, problem, runner):
    sweep = study.run_sweep([problem], SETTINGS, ["k=10,3"], runner)
    same, other = (sheet["linear_msd"]["rnn"].total_loss for sheet in sweep.sheets.values())
    np.testing.assert_array_equal(same, results.methods["rnn"].total_loss)
    assert not np.any(same == other)
    assert (sweep.provenance.jobs, sweep.provenance.reused_jobs) == (9, 5)


def test_seeds_that_diverge_are_kept_and_flagged(problem, runner):
    (results,) = study.run_study([problem], SETTINGS.changed(["rate=1e30"]), runner)
    assert results.methods["rnn"].diverged.tolist() == [True, True]


def test_a_prediction_of_nan_scores_infinity(problem):
    data = Whitened(problem.records)
    assert np.isposinf(data.losses(np.full_like(data.test.y, np.nan))).all()


def test_the_automatic_fit_sees_no_test_record_and_no_second_half(
    results, problem, runner, monkeypatch
):
    records = problem.records
    every_u, every_clean = (np.concatenate([s[n] for s in records[:3]]) for n in (0, 2))

    def oracle(u, y):
        assert np.isnan(y[:, 0]).tolist() == [False] * 200 + [True] * 200
        return every_clean[np.abs(every_u - u).max(axis=(1, 2)).argmin()]

    def fit(data, **_):
        np.testing.assert_array_equal(data.y, [*records.train.y, *records.validation.y])
        return SimpleNamespace(predict=oracle)

    monkeypatch.setitem(vars(theano_sysid), "fit", fit)
    scores = study.run_automatic([problem], SETTINGS, runner).sheets["defaults"]["linear_msd"]
    np.testing.assert_allclose(scores["auto"].total_loss, [results.noise_floor[2]] * 2)


def test_a_gpu_gets_all_runs_of_a_system_in_one_job(results, problem, tmp_path, monkeypatch):
    pytest.importorskip("numba_cuda")
    calls = []

    def on_the_cpu(records, settings, runs, backend):
        calls.append((len(runs), backend))
        return run_rnns(records, settings, runs, "cpu")

    monkeypatch.setattr(study, "run_rnns", on_the_cpu)
    (together,) = study.run_study([problem], SETTINGS, Runner(tmp_path, "cuda", workers=1))
    assert calls == [(6, "cuda")]
    assert_same_numbers(together, results)


def test_two_workers_give_the_same_numbers_as_one(results, problem, tmp_path):
    assert_same_numbers(
        study.run_study([problem], SETTINGS, Runner(tmp_path, workers=2))[0], results
    )


def test_a_cluster_that_loses_a_worker_gives_the_same_numbers(
    results, problem, tmp_path, cluster_of
):
    distributed = pytest.importorskip("distributed")

    class KillOneBusyWorker(distributed.SchedulerPlugin):
        killed = None

        def transition(self, key, start, finish, *args, **kwargs):
            busy = [w for w in cluster.scheduler.workers.values() if w.processing]
            if finish == "memory" and busy and not self.killed:
                self.killed = busy[0].pid
                os.kill(self.killed, signal.SIGKILL)

    with cluster_of(2) as cluster:
        cluster.scheduler.add_plugin(killer := KillOneBusyWorker())
        runner = Runner(tmp_path, scheduler=cluster.scheduler_address)
        (on_cluster,) = study.run_study([problem], SETTINGS, runner)
    assert killer.killed
    assert_same_numbers(on_cluster, results)
