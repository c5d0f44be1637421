import socket
import threading
from contextlib import nullcontext
from dataclasses import asdict, replace

import numpy as np
import pytest
from theano_sysid.reproduce import fingerprint, jobs
from theano_sysid.reproduce.jobs import Job, Runner
from theano_sysid.reproduce.methods import Outcome
from theano_sysid.reproduce.systems import Records, Split

SPLIT = Split(*np.ones((3, 2, 5, 1)))
RECORDS = Records(SPLIT, SPLIT, SPLIT, 0.1)


def fit(records, seed):
    if seed < 0:
        raise KeyboardInterrupt
    losses = np.full(3, seed + records.train.y.sum())
    return [Outcome("rnn", seed, "a model", losses, np.ones(5), np.ones((5, 1)), True)]


def run(folder, *seeds, records=RECORDS):
    return Runner(folder, workers=1).run([Job(fit, records, (seed,)) for seed in seeds], {})


def test_an_interrupted_run_resumes_from_its_finished_jobs(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, 0, 1, -1, 2)
    done, provenance = run(tmp_path, 0, 1, 2)
    assert (provenance.jobs, provenance.reused_jobs) == (3, 2)
    for seed, (outcome,) in enumerate(done.values()):
        np.testing.assert_equal(asdict(outcome), asdict(fit(RECORDS, seed)[0]))


def test_a_job_on_a_card_is_kept_while_the_others_still_run(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "fingerprint", lambda *_: "code")
    monkeypatch.setattr(jobs, "device_in_turn", lambda *_: nullcontext())
    saved, save = threading.Event(), Runner._save
    monkeypatch.setattr(Runner, "_save", lambda *arguments: (save(*arguments), saved.set()))

    def killed(records):
        saved.wait(10)
        raise KeyboardInterrupt

    on_card = Job(fit, RECORDS, (0,), "cuda")
    with pytest.raises(KeyboardInterrupt):
        Runner(tmp_path, workers=1).run([Job(killed, RECORDS), on_card], {})
    assert [path.stem for path in tmp_path.iterdir()] == [on_card.key]


def test_a_damaged_job_is_done_again(tmp_path):
    run(tmp_path, 0)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:2000])
    assert [run(tmp_path, 0)[1].reused_jobs for _ in range(2)] == [0, 1]


def test_other_settings_records_or_code_reuse_nothing(tmp_path, monkeypatch):
    run(tmp_path, 0)
    assert run(tmp_path, 1)[1].reused_jobs == 0
    other = RECORDS._replace(test=SPLIT._replace(y=SPLIT.y + 1e-12))
    assert run(tmp_path, 0, records=other)[1].reused_jobs == 0
    monkeypatch.setattr(jobs, "fingerprint", lambda *_: "edited")
    assert run(tmp_path, 0)[1].reused_jobs == 0


def test_the_fingerprint_follows_source_and_versions(tmp_path, monkeypatch):
    source = tmp_path / "compiler" / "cpu" / "kernel.py"
    source.parent.mkdir(parents=True)
    monkeypatch.setattr(fingerprint, "_LIBRARY", tmp_path)
    seen = set()
    for text, version in [("a = 1", "1"), ("a = 2", "1"), ("a = 2", "2"), ("a = 1", "1")]:
        source.write_text(text)
        monkeypatch.setattr(fingerprint, "version", lambda _, version=version: version)
        seen.add(fingerprint.fingerprint.__wrapped__(fingerprint.STUDY_LAYERS, "cpu"))
    assert len(seen) == 3


def test_a_worker_with_other_code_refuses_the_job(monkeypatch):
    job = Job(fit, RECORDS, (0,))
    planned = job.key
    monkeypatch.setattr(jobs, "fingerprint", lambda *_: "edited")
    assert replace(job).key != planned
    with pytest.raises(ValueError, match="a worker has other code"):
        job.run()


def test_a_scheduler_that_does_not_answer_gets_one_line(tmp_path):
    pytest.importorskip("distributed")
    dask = pytest.importorskip("dask")
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        runner = Runner(tmp_path, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(OSError, match="no Dask scheduler answers"):
            runner.run([Job(fit, RECORDS, (0,))], {})


def test_a_cluster_of_one_worker_is_refused_and_not_bypassed(tmp_path, monkeypatch, cluster_of):
    monkeypatch.setattr(jobs, "WORKER_WAIT_SECONDS", 0.2)
    with cluster_of(1) as cluster, pytest.raises(OSError, match="two workers"):
        Runner(tmp_path, scheduler=cluster.scheduler_address).run([Job(fit, RECORDS, (0,))], {})
