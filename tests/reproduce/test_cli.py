import sys
from subprocess import PIPE, Popen

import numpy as np
import pytest
from theano_sysid.reproduce.cli import main
from theano_sysid.reproduce.settings import StudySettings


@pytest.fixture
def refusal(capsys):
    def run(*arguments):
        assert main(list(map(str, arguments))) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--set colour=red", "unknown setting 'colour'; choose from seeds, records, state"),
        ("--set state=big", "state takes a whole number"),
        ("--set state=0", "state"),
        ("--set rate=nan", "rate"),
        ("--set seeds=0", "seeds must be from 1"),
        ("--workers 0", "--workers must be 1 or more"),
        ("--backend aesara --device cuda", "has no GPU"),
        ("sweep", "--over"),
        ("sweep --over state=8,x", "not 'x'"),
        ("sweep --over state=8 --over state=9", "once"),
        ("figures", "run `make reproduce`"),
        ("extras", "run `make reproduce`"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(refusal, tmp_path, arguments, advice):
    assert advice in refusal(*arguments.split(), "--out", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_somebodys_own_readme_is_not_replaced(refusal, study_folder):
    (study_folder / "README.md").write_text("mine")
    assert "another folder" in refusal("figures", "--out", study_folder)
    assert (study_folder / "README.md").read_text() == "mine"


def test_records_cannot_replace_results(refusal, study_folder):
    assert "--data" in refusal("data", "--out", study_folder, "--data", study_folder)


@pytest.mark.parametrize("kept", [0, 3000])
def test_a_damaged_results_file_gets_one_line(refusal, study_folder, kept):
    path = study_folder / "mdof_msd.h5"
    path.write_bytes(path.read_bytes()[:kept])
    for line in refusal("figures", "--out", study_folder), refusal("inspect", path):
        assert "mdof_msd.h5" in line
        assert "make reproduce" in line


def test_inspect_lists_settings_groups_and_shapes(study_folder, capsys):
    assert main(["inspect", str(study_folder / "linear_msd.h5")]) == 0
    text = capsys.readouterr().out
    assert '@settings = {"seeds": 5}' in text
    assert "\nrnn_pretrained/\n" in text
    assert "| RNN without pretraining | 0.1629 (0.1596–0.1662) |" in text
    assert "  filtering_loss  float64 (repetition 5)  in variance of the training output" in text
    assert "example_u  float64 (sample 200, channel 1)  in N" in text


def test_inspect_prints_a_chosen_dataset_that_reads_back(study_folder, made_up, capsys, refusal):
    path = str(study_folder / "linear_msd.h5")
    assert main(["inspect", path, "rnn/curves/validation_curve"]) == 0
    expected = made_up("linear_msd").methods["rnn"].curves["validation_curve"]
    np.testing.assert_array_equal(np.loadtxt(capsys.readouterr().out.splitlines()), expected)
    assert "has no rnn/curve" in refusal("inspect", path, "rnn/curve")


def test_inspect_ends_quietly_when_its_reader_does(study_folder):
    command = [sys.executable, "-m", "theano_sysid.reproduce", "inspect", "linear_msd.h5"]
    with Popen(command, cwd=study_folder, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_sweep_is_every_combination():
    grid = StudySettings().grid(["state=8,16", "rate=0.01", "seeds=2,3"])
    assert [(s.rnn.state, s.rnn.rate, s.seeds) for s in grid.values()] == [
        (state, 0.01, seeds) for state in (8, 16) for seeds in (2, 3)
    ]
    assert next(iter(grid)) == "state=8 rate=0.01 seeds=2"
