import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from theano_sysid.data.dataset import Dataset
from theano_sysid.data.experiment import Options
from theano_sysid.data.files import write_hdf5
from theano_sysid.data.read import read, read_log
from theano_sysid.data.stored import save_dataset

U = np.arange(12.0).reshape(6, 2) / 4
Y = np.array([1, np.nan, 3, 4, 5, 6.5])
T = np.arange(6) * 0.5
FRAME = pd.DataFrame({"t": T, "u[0]": U[:, 0], "u[1]": U[:, 1], "y": Y})


def write_mat73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in {"t": T[None], "u": U.T, "y": Y[:, None]}.items():
            file.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_("double")


def write_workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(["notes"]).to_excel(book, sheet_name="About", index=False, header=False)
        FRAME.to_excel(book, sheet_name="Run", startrow=2, index=False)
        book.sheets["Run"]["A1"] = "Rig 3"


WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "a.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "a.csv.bz2": lambda path: FRAME.to_csv(path, index=False),
    "a.csv.xz": lambda path: FRAME.to_csv(path, index=False),
    "a.parquet": lambda path: FRAME.set_index("t").to_parquet(path),
    "a.npy": lambda path: np.save(path, FRAME.to_records(index=False)),
    "a.xlsx": write_workbook,
    "v5.mat": lambda path: savemat(path, {"t": T, "u": U, "y": Y, "gain": 2, "note": "hi"}),
    "v73.mat": write_mat73,
    "a.npz": lambda path: np.savez(path, t=T, u=U.T, y=Y),
    "a.h5": lambda path: save_dataset(Dataset(U, Y, 0.5, ["u[0]", "u[1]"], ["y"]), path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_dataset(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = read([tmp_path / name, FRAME], "u", "Y")
    np.testing.assert_array_equal(data.u, [U, U])
    np.testing.assert_array_equal(data.y, [Y[:, None]] * 2)
    assert (data.input_names, data.output_names) == (("u[0]", "u[1]"), ("y",))
    assert read(tmp_path / name, outputs="y").dt == 0.5


@pytest.mark.parametrize("name", list(WRITERS)[1:])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"u,y\n1,2\n" * 40])
def test_cut_off_or_foreign_file(tmp_path, name, damage):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"^.*{name}.*$"):
        read(path, "u", "y")


def test_missing_file_or_folder(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(OSError, match="cannot read"):
            read(path, "u", "y")


def test_struct_fields_and_unequal_variables(tmp_path):
    savemat(tmp_path / "a.mat", {"run": {"y": Y}, "short": T[:4], "z": T * 1j})
    assert read(tmp_path / "a.mat", outputs="run.y").samples == 6
    with pytest.raises(ValueError, match=r"'short' has 4, 'run\.y' has 6"):
        read(tmp_path / "a.mat", "short", "run.y")
    with pytest.raises(ValueError, match=r"row 1, column 'z'.*complex, not a real number"):
        read(tmp_path / "a.mat", outputs="z")


def test_pickles_are_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", y=np.array([1, None]))
    with pytest.raises(ValueError, match="plain arrays"):
        read(tmp_path / "a.npz", outputs="y")


def test_several_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.to_excel(book, sheet_name="one")
        FRAME[:4].to_excel(book, sheet_name="two")
    with pytest.raises(ValueError, match="'one', 'two'"):
        read(tmp_path / "a.xlsx", outputs="y")
    assert read(tmp_path / "a.xlsx", outputs="y", sheet="two").samples == 4


def test_saved_dataset_comes_back_whole(tmp_path):
    data = Dataset(None, [np.arange(n) for n in range(1, 13)], output_names=["θ"])
    save_dataset(data, tmp_path / "a.h5")
    back = read(tmp_path / "a.h5")
    assert [y.tolist() for y in back.y] == [y.tolist() for y in data.y]
    assert (back.input_names, back.output_names, back.dt) == ((), ("θ",), None)


def test_splits_of_the_study(tmp_path):
    path = tmp_path / "a.h5"
    with write_hdf5(path, "theano_sysid.records", 1) as file:
        file.attrs["dt"] = 0.1
        for group, records in {"train": 3, "test": 2}.items():
            file[f"{group}/u"] = file[f"{group}/y"] = np.ones((records, 5, 1))
    assert (len(read(path).y), len(read(path, group="test").y), read(path).dt) == (3, 2, 0.1)
    with pytest.raises(ValueError, match="its groups are test, train"):
        read(path, group="other")


def test_a_name_beats_a_number():
    frame = pd.DataFrame({"1": [1, 2], "y": [3, 4]})
    assert read(frame, "1", 1).input_names == ("1",)


@pytest.mark.parametrize(
    ("source", "inputs", "outputs", "message"),
    [
        (FRAME, "u", None, "name the outputs.*'t', 'u"),
        (FRAME, 9, "y", "no column 9"),
        (FRAME, "y", 3, "asked for twice"),
        (FRAME.drop(columns="t"), "y", "u", "row 1, column 'y'"),
        ([FRAME, FRAME.assign(t=T * 2)], "u", "y", r"frame 1 is sampled every 1 s.*0\.5 s"),
        ([FRAME, FRAME.iloc[:, [0, 2, 1, 3]]], 1, 2, "frame 1 gives the channels"),
        ([pd.DataFrame({name: T}) for name in ("y [m]", "y [mm]")], None, "y", r"y \[mm\]"),
        (U, 0, 1, "path or a pandas frame"),
    ],
)
def test_bad_requests(source, inputs, outputs, message):
    with pytest.raises(ValueError, match=message):
        read(source, inputs, outputs)


def test_outputs_may_be_absent_from_a_log_to_simulate():
    log = read_log(FRAME.drop(columns="y"), ["u[1]"], ["y"], Options(), need_outputs=False)
    np.testing.assert_array_equal(log.data.u, [U[:, 1:]])
    np.testing.assert_array_equal(log.time, [T])
    assert (log.data.dt, log.time_name) == (0.5, "t") and np.isnan(log.data.y).all()
