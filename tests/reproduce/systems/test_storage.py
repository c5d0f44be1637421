import h5py
import numpy as np
import pytest
from theano_sysid.reproduce.systems import SYSTEMS, generate, load_records, save_records


@pytest.fixture
def path(tmp_path):
    save_records(tmp_path / "a.h5", generate("linear_msd"), SYSTEMS["linear_msd"].describe())
    return tmp_path / "a.h5"


def test_records_come_back_unchanged(path):
    np.testing.assert_equal(load_records(path), generate("linear_msd"))


def test_plain_h5py_finds_the_records_and_the_physics(path):
    with h5py.File(path) as file:
        assert file["validation/y_clean"].shape == (10, 1000, 1)
        assert (file.attrs["dt"], file.attrs["k"], file.attrs["seed"]) == (0.05, 40, 1)
        assert list(file.attrs["outputs"]) == ["position (m)"]


def test_a_changed_byte_is_noticed(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"damaged.*make data"):
        load_records(path)
