"""Real fits, on a few short records."""

import os
import signal
from contextlib import nullcontext
from dataclasses import asdict, replace
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from theano_sysid.reproduce import jobs, study
from theano_sysid.reproduce.jobs import Runner
from theano_sysid.reproduce.methods import Variant, Whitened, run_floor, run_plain_linear, run_rnns
from theano_sysid.reproduce.results import SystemResults
from theano_sysid.reproduce.settings import StudySettings
from theano_sysid.reproduce.systems import SYSTEMS

import theano_sysid
from theano_sysid.families.rnn.finish import without_feedback
from theano_sysid.families.rnn.settings import Run
from theano_sysid.graphs.architecture import Network
from theano_sysid.graphs.gated import CELLS
from theano_sysid.select import search

TINY = "seeds=2 state=4 batch=16 updates=60 k=10 validate_every=20 pretrain_updates=10"
SETTINGS = StudySettings().changed(TINY.split())


@pytest.fixture(scope="module", autouse=True)
def as_thorough_as_a_worker(frugal):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "EFFORT", search.Effort())
        yield


@pytest.fixture(scope="module")
def problem():
    experiment = replace(SYSTEMS["linear_msd"], samples=400, counts=(3, 2, 2))
    names = "linear_msd", "Linear", ("force",), ("position",)
    return study.Problem(*names, experiment.run(), experiment)


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    return Runner(tmp_path_factory.mktemp("jobs"), workers=1)


@pytest.fixture(scope="module")
def results(problem, runner):
    return study.run_study([problem], SETTINGS, runner)[0]


def assert_same_numbers(actual, expected):
    np.testing.assert_equal(asdict(actual)["methods"], asdict(expected)["methods"])


def test_the_linear_model_reaches_the_noise_floor(results, problem):
    floors = []
    for records in problem.repetition(1, 3), problem.records:
        test, scale = records.test, records.train.y.std()
        noise = ((test.y - test.y_clean) / scale) ** 2
        floors.append(
            floor := [noise[:, 50:200].mean(), noise[:, 200:].mean(), noise[:, 50:].mean()]
        )
    assert floors[0] != floors[1]
    np.testing.assert_allclose(results.noise_floor, np.mean(floors, axis=0))
    linear = results.methods["n4sid_em"]
    assert linear.total_loss == pytest.approx([floors[1][2], floors[0][2]], rel=0.1)
    error = (linear.example_prediction - results.example_y)[50:] / scale
    assert np.mean(error**2) < 2 * floor[2]


def test_the_file_has_the_documented_layout_and_loads_unchanged(results, tmp_path):
    results.save(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        for method in ("rnn", "rnn_pretrained"):
            assert len(set(file[method]["total_loss"])) == 2
            assert file[method]["curves/validation_curve"].shape[0] == 2
            assert file[method]["weights/W_s"].shape == (4, 4)
        for method in ("rnn_pretrained_causal", "gru", "lstm"):
            assert 0.7 < sum(w.size for w in file[method]["weights"].values()) / 53 < 1.3
        assert [d.label for d in file["rnn/curves/training_curve"].dims] == ["repetition", "check"]
    np.testing.assert_equal(asdict(SystemResults.load(tmp_path / "a.h5")), asdict(results))


def test_a_sweep_shares_the_studys_jobs_and_changes_its_settings(results, problem, runner):
    sweep = study.run_sweep([problem], SETTINGS, ["k=10,3"], runner)
    same, other = (sheet["linear_msd"]["rnn"].total_loss for sheet in sweep.sheets.values())
    np.testing.assert_array_equal(same, results.methods["rnn"].total_loss)
    assert not np.any(same == other)
    assert (sweep.provenance.jobs, sweep.provenance.reused_jobs) == (10, 6)


def test_the_variants_go_on_from_the_studys_first_repetition(results, problem, runner):
    found = study.run_variants([problem], SETTINGS, runner).sheets["defaults"]["linear_msd"]
    assert list(found) == ["rnn_pretrained_causal", "gru", "lstm"]
    for method, scores in found.items():
        first, second = scores.total_loss
        assert results.methods[method].total_loss.tolist() == [first] != [second]


def test_seeds_that_diverge_are_kept_and_flagged(problem, runner):
    (results,) = study.run_study([problem], SETTINGS.changed(["rate=1e30"]), runner)
    assert results.methods["rnn"].diverged.tolist() == [True, True]


def test_a_prediction_of_nan_scores_infinity(problem):
    data = Whitened(problem.records)
    assert np.isposinf(data.losses(np.full_like(data.test.y, np.nan))).all()


def test_plain_n4sid_em_reaches_the_noise_floor_too(problem):
    (found,), (floor,) = (run(problem.records, 0) for run in (run_plain_linear, run_floor))
    np.testing.assert_allclose(found.losses[2], floor.losses[2], rtol=0.1)


def test_a_second_order_finish_lowers_the_loss(problem):
    settings = replace(SETTINGS.rnn, rate=0.01, updates=200)
    before, after = (
        run_rnns(problem.records, settings, [Run(0)], "cpu", Variant(finish=steps))[0].losses
        for steps in (0, 30)
    )
    assert after[2] < before[2] / 2


def test_a_finish_from_the_free_run_reaches_the_noise_floor(problem):
    settings = replace(SETTINGS.rnn, rate=0.01, updates=200)
    variant = Variant(finish=10, free_run_first=True)
    (found,) = run_rnns(problem.records, settings, [Run(0)], "cpu", variant)
    assert found.losses[2] < 1.2 * run_floor(problem.records, 0)[0].losses[2]


@pytest.mark.parametrize("cell", CELLS.values())
def test_feedback_that_is_linear_in_the_state_is_taken_out_exactly(cell):
    rng, architecture = np.random.default_rng(0), cell(1, 2, 3)
    before = {name: rng.normal(size=shape) for name, shape in architecture.shapes.items()}
    states = rng.normal(size=(20, sum(architecture.state_sizes)))
    s = states[:, :3]
    y_hat = s @ rng.normal(size=(3, 2)) + [1, -2]
    after = without_feedback(Network(architecture, before), states, y_hat).weights
    for gate in (name[3:] for name in before if name.startswith("W_s")):
        W_s, W_y, b_s = (f"{name}{gate}" for name in ("W_s", "W_y", "b_s"))
        drive = s @ before[W_s].T + y_hat @ before[W_y].T + before[b_s]
        np.testing.assert_allclose(s @ after[W_s].T + after[b_s], drive)
        assert not after[W_y].any()


def test_the_automatic_fit_sees_no_test_record_and_no_second_half(problem, runner, monkeypatch):
    records = problem.records
    every_u, every_clean = (np.concatenate([s[n] for s in records[:3]]) for n in (0, 2))

    def oracle(u, y):
        assert np.isnan(y[:, 0]).tolist() == [False] * 200 + [True] * 200
        return every_clean[np.abs(every_u - u).max(axis=(1, 2)).argmin()]

    def fit(data, **_):
        np.testing.assert_array_equal(data.y, [*records.train.y, *records.validation.y])
        return SimpleNamespace(predict=oracle)

    monkeypatch.setitem(vars(theano_sysid), "fit", fit)
    extra = study.run_automatic([problem], replace(SETTINGS, seeds=1), runner)
    data = Whitened(records)
    found = extra.sheets["defaults"]["linear_msd"]["auto"].total_loss
    np.testing.assert_allclose(found, data.losses(data.test.y_clean)[2])


def test_a_gpu_gets_a_repetitions_networks_together(results, problem, tmp_path, monkeypatch):
    pytest.importorskip("numba_cuda")
    calls, turns = [], []

    def on_the_cpu(records, settings, runs, backend, variant):
        calls.append((len(runs), backend))
        return run_rnns(records, settings, runs, "cpu", variant)

    def device_in_turn(backend, turn):
        turns.extend([turn] * (backend == "cuda"))
        return nullcontext()

    monkeypatch.setattr(study, "run_rnns", on_the_cpu)
    monkeypatch.setattr(jobs, "device_in_turn", device_in_turn)
    (together,) = study.run_study([problem], SETTINGS, Runner(tmp_path, "cuda", workers=1))
    assert sorted(calls) == [(1, "cuda")] * 3 + [(2, "cuda")] * 2
    assert sorted(turns) == list(range(5))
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
