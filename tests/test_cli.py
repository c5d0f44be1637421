import csv
import os
import signal
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path
from runpy import run_path

import numpy as np
import pandas as pd
import pytest

import theano_sysid as ts
from theano_sysid.cli import main

EXAMPLES = Path(__file__).parents[1] / "examples"
RIG, TEST = (pd.read_csv(EXAMPLES / name) for name in ("rig.csv", "rig_test.csv"))
LINEAR = "--method n4sid-em --order 2"
FIT = f"fit rig.csv --inputs volt --outputs speed {LINEAR}"


@pytest.fixture(scope="module")
def model():
    data = ts.read(EXAMPLES / "rig.csv", "volt", "speed")
    return ts.fit(data, "n4sid-em", 2, progress=False)


@pytest.fixture
def run(model, tmp_path, monkeypatch, capsys):
    """Runs a command beside rig.csv, test.csv and rig.h5; gives its output and its error lines."""
    monkeypatch.chdir(tmp_path)
    RIG.to_csv("rig.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    model.save("rig.h5")

    def run(line, *more, status=0):
        try:
            ended = main([*line.split(), *more])
        except SystemExit as exit:
            ended = exit.code
        out, err = capsys.readouterr()
        assert ended == status, err
        return out, err.splitlines()

    return run


def read_csv(path):
    return pd.read_csv(path, float_precision="round_trip")


def rmse_in(out):
    return float(out.splitlines()[3].split()[1])


def test_fit_gives_the_library_s_model(run, model):
    out, err = run(f"{FIT} -o new.h5")
    assert out == f"{model.summary}\nSaved new.h5\n" and not err
    assert np.array_equal(ts.load("new.h5").simulate(TEST.volt), model.simulate(TEST.volt))
    assert run(f"{FIT} -o new.h5 --quiet") == ("", [])


@pytest.mark.parametrize(
    ("words", "names"),
    [
        (["volt", "load"], ("volt", "load")),
        (["volt,load"], ("volt", "load")),
        (["1,", "3"], ("volt", "load")),
        (["volt", "--inputs", "load"], ("volt", "load")),
        (["volt", "force, N"], ("volt", "force, N")),
    ],
)
def test_several_files_and_inputs(run, words, names):
    noise = np.random.default_rng(0).normal(size=(2, 200))
    for name, frame in ("a.csv", RIG), ("b.csv", TEST):
        frame[:200].assign(**{"load": noise[0], "force, N": noise[1]}).to_csv(name, index=False)
    run(f"fit a.csv b.csv {LINEAR} -o m.h5 --outputs speed --inputs", *words)
    assert (ts.load("m.h5").input_names, ts.load("m.h5").summary.samples) == (names, 400)


@pytest.mark.parametrize("quiet", ["", "--quiet"])
def test_a_poor_fit_is_said_once(run, quiet):
    RIG.assign(speed=np.random.default_rng(0).normal(size=1000)).to_csv("rig.csv", index=False)
    out, err = run(f"{FIT} -o m.h5 {quiet}")
    assert "".join([out, *err]).count("better than predicting the mean") == 1


def test_what_the_user_knows_reaches_the_fit(run):
    RIG.to_csv("other.csv", index=False)
    run(f"{FIT} --validation other.csv --delay 2 --no-feedthrough --stable --at-rest -o m.h5")
    model = ts.load("m.h5")
    assert model.summary.delays == [2] and not model.linear.D.any()
    assert "begin at rest" in str(model.summary)


def test_ctrl_c_saves_the_best_model(run, monkeypatch):
    module = import_module("theano_sysid.identify")
    pose = module.pose

    def interrupted(*arguments):
        threading.Event().wait(0.1)
        signal.raise_signal(signal.SIGINT)
        for _ in range(1000):
            if not arguments[-1]():
                threading.Event().wait(0.01)
        return pose(*arguments)

    monkeypatch.setattr(module, "pose", interrupted)
    out, _ = run(f"{FIT} -o m.h5")
    assert "cut short" in out and ts.load("m.h5").summary.stopped


def test_evaluate_scores_the_free_run_or_a_horizon(run, model):
    for flags, predicted, init in (
        ("", model.simulate(TEST.volt, TEST.speed[:50]), 50),
        ("--init 5", model.simulate(TEST.volt, TEST.speed[:5]), 5),
        ("--horizon 3", model.predict(TEST.volt, TEST.speed, 3), 50),
    ):
        expected = np.sqrt(np.mean((predicted[:, 0] - TEST.speed)[init:] ** 2))
        out, err = run(f"evaluate rig.h5 test.csv {flags}")
        assert rmse_in(out) == pytest.approx(expected, rel=1e-3) and not err


def test_a_short_file_lowers_init(run):
    TEST[:40].to_csv("short.csv", index=False)
    assert "the first 10 set the state" in run("evaluate rig.h5 short.csv")[0]


def test_an_empty_output_column_cannot_be_scored(run):
    TEST.assign(speed=np.nan).to_csv("x.csv", index=False)
    assert run("evaluate rig.h5 x.csv", status=1)[1] == [
        "error: the data hold no measurement of speed"
    ]


def test_a_model_with_no_input_is_judged_by_forecasts(run):
    run(f"fit rig.csv --outputs speed {LINEAR} -o m.h5")
    out, _ = run("evaluate m.h5 test.csv")
    assert out.startswith("8-step prediction") and "has no input" in out
    assert run("evaluate m.h5 test.csv --horizon free")[0].startswith("Free run")
    run("simulate m.h5 test.csv -o out.csv")
    expected = ts.load("m.h5").simulate(1000, TEST.speed[:50])
    assert np.array_equal(read_csv("out.csv")[["speed"]], expected)


def test_files_with_no_header_and_columns_in_other_places(run):
    table = np.column_stack([RIG.volt, np.random.default_rng(0).normal(size=1000), RIG.speed])
    np.savetxt("a.dat", table)
    np.savetxt("swapped.dat", table[:, [1, 0, 2]])
    run(f"fit a.dat --inputs 0 1 --outputs 2 {LINEAR} -o m.h5")
    for command in "evaluate", "simulate":
        assert run(f"{command} m.h5 a.dat") == run(f"{command} m.h5 swapped.dat --inputs 1 0")


def test_other_names_need_overrides(run):
    TEST.set_axis(["t", "u", "y"], axis=1).to_csv("other.csv", index=False)
    assert "give --inputs" in run("evaluate rig.h5 other.csv", status=1)[1][0]
    assert "give --outputs" in run("evaluate rig.h5 other.csv --inputs u", status=1)[1][0]
    assert run("evaluate rig.h5 other.csv --inputs u --outputs y") == run(
        "evaluate rig.h5 test.csv"
    )


def test_simulate_sets_the_state_from_outputs_and_keeps_every_digit(run, model):
    _, err = run("simulate rig.h5 test.csv --interval 0.9 -o out.csv")
    table, start = read_csv("out.csv"), TEST.speed[:50]
    assert list(table) == ["time", "speed", "speed_low", "speed_high"]
    expected = [model.simulate(TEST.volt, start), *model.simulate_interval(TEST.volt, start, 0.9)]
    assert np.array_equal(table, np.column_stack([TEST.time, *expected]))
    assert len(err) == 1 and "first 50 rows of speed" in err[0]


def test_simulate_several_files_of_inputs_with_dates(run, model):
    dates = pd.date_range("2024-03-01", periods=30, freq="20ms").astype(str)
    pd.DataFrame({"time": dates, "volt": TEST.volt[:30]}).to_csv("u.csv", index=False)
    out, err = run("simulate rig.h5 u.csv u.csv")
    header, *rows = csv.reader(out.splitlines())
    assert header == ["experiment", "time", "speed"] and "No measured output" in err[0]
    predicted = model.simulate(TEST.volt[:30])[:, 0].tolist()
    assert rows == [[n, t, repr(y)] for n in "01" for t, y in zip(dates, predicted, strict=True)]


def test_names_stay_text_in_csv(run):
    RIG.rename(columns={"speed": "=1+1"}).to_csv("odd.csv", index=False)
    run(f"fit odd.csv --inputs volt --outputs 2 {LINEAR} -o m.h5")
    assert run("simulate m.h5 odd.csv")[0].startswith("time,'=1+1\n")


@pytest.mark.parametrize("line", ["evaluate {} --report r.html", "simulate {} -q --interval"])
def test_extrapolation_is_one_plain_line(run, line):
    TEST.assign(volt=2 * TEST.volt, speed=2 * TEST.speed).to_csv("loud.csv", index=False)
    _, err = run(line.format("rig.h5 loud.csv loud.csv"))
    assert len(err) == 1 and err[0].startswith("warning: input 'volt' leaves the range")


def test_inspect_and_export(run, model):
    out, _ = run("inspect rig.h5")
    assert str(model.summary) in out and "0.02 s" in out
    assert f"{max(model.linear.poles.real):.4g}" in out
    run("export rig.h5 --to c -o source/")
    run("export rig.h5 --to numpy -o source --name motor")
    assert sorted(os.listdir("source")) == ["motor.py", "rig.c", "rig.h"]


@pytest.mark.parametrize(
    ("text", "advice", "flags"),
    [
        ("t,volt,speed\n0,1,1\n20,2,2\n40,1,3\n", "give --time-unit 's', 'ms'", "--time-unit ms"),
        ("t,volt,speed\n0,1,1\n0.01,2,2\n0.02,1,3\n", "give --resample 0.02", "--resample 0.02"),
        ("t,volt,speed\n0,1,1\n,2,2\n0.04,1,3\n0.06,1,1\n", "give --no-time", "--no-time"),
        ("time [tick],volt,speed\n0,1,1\n1,2,2\n2,1,3\n", "give --dt", "--dt 0.02"),
        ("volt\tspeed\n1,234\t1\n2,345\t2\n", "give --decimal ','", "--decimal ,"),
    ],
)
def test_the_advice_of_an_error_is_a_flag_that_works(run, text, advice, flags):
    Path("x.csv").write_text(text)
    assert advice in run("evaluate rig.h5 x.csv", status=1)[1][0]
    run(f"evaluate rig.h5 x.csv {flags}")


def test_every_command_says_what_the_reader_did(run, model):
    RIG.drop(index=[300, *range(600, 700)]).to_csv("x.csv", index=False)
    out, _ = run(f"fit x.csv --inputs volt --outputs speed {LINEAR} -o m.h5")
    (note,) = ts.read("x.csv", "volt", "speed").notes
    assert "new experiment" in note and note in out and note in run("inspect m.h5")[0]
    assert run("evaluate rig.h5 x.csv")[1] == [f"warning: {note}"]
    assert run("simulate rig.h5 x.csv -q -o out.csv")[1] == [f"warning: {note}"]
    np.testing.assert_allclose(read_csv("out.csv").time, RIG.time.drop(index=range(600, 700)))


def test_samples_are_sliced_and_then_resampled(run):
    out, _ = run(f"{FIT} --samples 100:900 --resample 0.04 -o m.h5")
    slow = ts.load("m.h5")
    assert (slow.dt, slow.summary.samples) == (0.04, 400) and "resampled from 0.02 s" in out
    run("simulate m.h5 test.csv --samples=-300: --resample 0.04 -o out.csv")
    data = ts.read("test.csv", "volt", "speed")[-300:].resample(0.04)
    expected = np.column_stack([TEST.time[-300::2], slow.simulate(data.u[0], data.y[0][:50])])
    assert np.array_equal(read_csv("out.csv"), expected)


def test_sheets_and_empty_rows(run):
    with pd.ExcelWriter("x.xlsx") as book:
        for name in "ab":
            TEST[:20].to_excel(book, sheet_name=name, index=False)
    assert "give --sheet one of 'a', 'b'" in run("simulate rig.h5 x.xlsx", status=1)[1][0]
    assert len(run("simulate rig.h5 x.xlsx --sheet b")[0].splitlines()) == 21
    Path("y.csv").write_text("y\n" + "\n".join(map(str, RIG.speed[:99])) + "\n\n1\n")
    line = f"fit y.csv --outputs y {LINEAR} -o m.h5"
    assert "give --empty-rows missing" in run(line, status=1)[1][0]
    run(f"{line} --empty-rows missing")
    assert ts.load("m.h5").summary.samples == 101


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("", 2, "COMMAND"),
        ("fit --outputs speed rig.csv -o m.h5", 2, "put it before"),
        (f"{FIT} -o m.h5 --order 0", 2, "--order"),
        (f"{FIT} -o m.h5 --time-limit nan", 2, "--time-limit"),
        (f"{FIT} -o m.h5 --order 100000", 1, "past the limit"),
        ("fit rig.csv -o m.h5", 1, "give --outputs"),
        ("fit rig.csv --outputs sped -o m.h5", 1, "'time', 'volt', 'speed'"),
        ("fit none.csv --outputs y -o m.h5", 1, "cannot read none.csv"),
        ("fit none.csv --outputs y -o no/m.h5", 1, "folder does not exist"),
        ("fit none.csv --outputs y -o new/", 1, "is a folder"),
        (f"{FIT} -o ./rig.csv", 1, "would destroy"),
        (f"{FIT} -o link", 1, "would destroy"),
        (f"{FIT} -o test.csv", 1, "not a .csv file"),
        ("evaluate test.csv rig.h5", 1, "not HDF5"),
        ("evaluate rig.h5 slow.csv", 1, "sampled every 0.04 s"),
        ("simulate rig.h5 slow.csv -o out.csv", 1, "sampled every 0.04 s"),
        ("evaluate rig.h5 test.csv --init 1000", 1, "lower --init"),
        ("evaluate rig.h5 test.csv --report rig.h5", 1, "would destroy"),
        ("evaluate rig.h5 test.csv --report rig.csv", 1, "not a .csv file"),
        ("simulate rig.h5 test.csv -o test.csv", 1, "would destroy"),
        ("simulate rig.h5 test.csv -o rig.h5", 1, "would destroy"),
        ("simulate rig.h5 test.csv -o rig.csv --interval 95", 1, "level must be"),
        ("simulate rig.h5 test.csv --outputs sped", 1, "no column 'sped'"),
        ("export rig.h5 --to c -o rig.h5", 1, "cannot make the folder"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(run, line, status, cause):
    os.symlink("rig.csv", "link")
    TEST[::2].to_csv("slow.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    out, err = run(line, status=status)
    assert not out and len(err) == 1 and err[0].startswith("error: ") and cause in err[0]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("error", "status", "said"),
    [(KeyboardInterrupt, 130, "interrupted"), (MemoryError, 1, "out of memory")],
)
def test_a_write_that_is_cut_short_keeps_the_old_file(run, monkeypatch, error, status, said):
    def fail(_, path, **__):
        path.write_text("half")
        raise error

    Path("out.csv").write_text("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", fail)
    _, err = run("simulate rig.h5 test.csv -q -o out.csv", status=status)
    assert len(err) == 1 and said in err[0] and Path("out.csv").read_text() == "old"


def test_a_closed_pipe_ends_in_silence(run):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "theano_sysid", "inspect", "rig.h5"]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "theano_sysid", "fit", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--split-gaps" in ended.stdout and "argparse" in ended.stderr
    assert "numpy" not in ended.stderr


def test_the_examples_are_what_their_script_makes():
    simulate = run_path(str(EXAMPLES / "make_rig.py"))["run"]
    for seed, frame in enumerate([RIG, TEST]):
        np.testing.assert_allclose(frame, simulate(seed), atol=0.0051)
