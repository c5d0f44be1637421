import os
import subprocess
import sys
import tempfile

import pytest

from theano_sysid.data.folders import cache_folder

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """The fallback of a user whose home is a file, in which even root can make nothing."""
    (tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for variable in "THEANO_SYSID_CACHE", "XDG_CACHE_HOME", "MPLCONFIGDIR", "NUMBA_CACHE_DIR":
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"theano_sysid-{os.getuid()}"


def is_private(folder):
    return folder.lstat().st_mode == 0o40700 and folder.stat().st_uid == os.getuid()


def test_the_first_choice_that_can_be_written_to(expected, tmp_path, monkeypatch):
    assert cache_folder() == expected
    assert is_private(expected)
    for variable, rest in [
        ("HOME", ".cache/theano_sysid"), ("XDG_CACHE_HOME", "theano_sysid"),
        ("THEANO_SYSID_CACHE", ""),
    ]:  # fmt: skip
        monkeypatch.setenv(variable, str(tmp_path / variable))
        assert cache_folder() == tmp_path / variable / rest


@pytest.mark.parametrize("flaw", ["open to all", "a link", "another's"])
def test_a_fallback_that_others_could_fill_is_not_used(expected, tmp_path, flaw):
    expected.mkdir(mode=0o700)
    if flaw == "open to all":
        expected.chmod(0o777)
    elif flaw == "a link":
        expected.symlink_to(expected.rename(tmp_path / "elsewhere"))
    elif os.getuid() == 0:
        os.chown(expected, 1, 1)
    else:
        pytest.skip("only root can give a folder away")
    assert cache_folder().resolve() != expected.resolve()
    assert is_private(cache_folder())


PROGRAM = """
import theano_sysid.report.plots
from theano_sysid.compiler.machine_code import cached_njit

@cached_njit()
def double(x):
    return 2 * x

assert double(2) == 4
"""


def test_every_library_falls_back_in_silence(expected, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "__pycache__").touch()  # As in a read-only installation.
    command, environment = [sys.executable, "program.py"], os.environ | {"TMPDIR": str(tmp_path)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert any(expected.rglob("program.double*.nbc")) and (expected / "matplotlib").is_dir()
