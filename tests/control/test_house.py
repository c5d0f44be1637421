import re
import runpy
import shutil
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "house.py"


def test_the_example_keeps_the_band_for_less_than_a_thermostat(tmp_path, capsys):
    runpy.run_path(shutil.copy(EXAMPLE, tmp_path), run_name="__main__")
    figures = re.findall(r"€(\d+) .*, ([\d.]+) °C·h", capsys.readouterr().out)
    (thermostat, _), (mpc, discomfort) = (map(float, row) for row in figures)
    assert mpc < 0.85 * thermostat
    assert discomfort < 1
    assert (tmp_path / "house.png").stat().st_size > 10_000
