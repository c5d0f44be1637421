from pathlib import Path

import h5py
import numpy as np
import pytest

import theano_sysid as ts
from theano_sysid.data.files import atomic_path, open_hdf5, refuse_overwrite, write_hdf5


def test_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        temporary.write_text("new")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_written_file_has_normal_permissions(tmp_path):
    (tmp_path / "plain").touch()
    with atomic_path(tmp_path / "a") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_missing_folder_is_named(tmp_path):
    with pytest.raises(OSError, match="folder does not exist"), atomic_path(tmp_path / "no" / "a"):
        pass


def _write(path, kind="model", version=1):
    with write_hdf5(path, kind, version) as file:
        file["x"] = 1


def _cut(path):
    _write(path)
    path.write_bytes(path.read_bytes()[:900])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("u,y"), "not HDF5"),
        (lambda path: h5py.File(path, "w").close(), "not a model file"),
        (lambda path: _write(path, kind="records"), "is a records file"),
        (lambda path: _write(path, version=2), "newer"),
        (_cut, "damaged"),
        (_write, "damaged.*absent"),
    ],
)
def test_bad_hdf5_gives_one_line_with_the_remedy(tmp_path, make, message):
    path = tmp_path / "a.h5"
    make(path)
    with (
        pytest.raises((ValueError, OSError), match=f"^.*{message}.*; fit again$"),
        open_hdf5(path, "model", 1, "fit again") as file,
    ):
        file["absent"]


def test_output_may_not_be_an_input_under_any_name(tmp_path):
    source = tmp_path / "a.csv"
    source.touch()
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    refuse_overwrite(tmp_path / "new", [source])
    for name in ("a.csv", "soft", "hard", "absent/../a.csv"):
        with pytest.raises(ValueError, match="would destroy"):
            refuse_overwrite(tmp_path / name, [source])


def test_any_changed_bit_or_length_is_refused(tmp_path):
    path = tmp_path / "a.h5"
    _write(path)
    whole = path.read_bytes()
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        for at in range(0, len(whole), 29)
    ]
    for damaged in [*flipped, whole + b"\0", whole[:-1], whole[:512], whole[:30]]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"), open_hdf5(path, "model", 1):
            pass


def test_a_full_disk_raises_and_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.h5"
    path.write_text("old")
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"a\.h5"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            _write(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_dataset_that_release_0_1_saved_opens_whole():
    data = ts.read(Path(__file__).parent / "fixtures" / "records_format_1.h5")
    u, y = np.arange(10.0).reshape(5, 2), np.array([[0.5], [np.nan], [1.5], [2], [2.5]])
    np.testing.assert_equal((data.u, data.y), ((u, u[:3] + 1), (y, y[:3] + 1)))
    assert (data.dt, data.input_names, data.output_names) == (0.25, ("volt", "load"), ("Füllhöhe",))
