import numpy as np
import pandas as pd
import pytest

from theano_sysid import Dataset
from theano_sysid.data.dataset import as_signal

U = np.arange(10.0).reshape(5, 2)


def first_rows(given, wanted):
    """What a dataset and a frame give as the first row of the wanted channels."""
    yield lambda: list(Dataset(U, U[:, 0], None, given).matching(wanted, ["y1"], None).u[0][0])
    yield lambda: list(as_signal(pd.DataFrame(U, columns=given), "u", wanted)[0])


@pytest.mark.parametrize(
    ("given", "wanted", "order"),
    [
        (["Valve B", "Valve A"], ["valve_a", "valve_b"], [1, 0]),
        (["FanSpeed [rpm]", "HEATER (W)"], ["heater", "fan-speed"], [1, 0]),
        (["U[1]", "U[0]"], ["u[0]", "u[1]"], [1, 0]),
        (["t", "T"], ["T", "t"], [1, 0]),
        (["u1", "u2"], ["pump 2", "pump 1"], [0, 1]),
        (["drive", "torque"], ["volt", "load"], [0, 1]),
        (["vlv_a", "vlv_b"], ["valve_a", "valve_b"], [0, 1]),
        (["温度", "压力"], ["压力", "温度"], [1, 0]),
    ],
)
def test_channels_go_by_name_however_spelled_and_else_by_position(given, wanted, order):
    assert [row() for row in first_rows(given, wanted)] == [order, order]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (["vlv_b", "vlv_a"], ["valve_a", "valve_b"]),
        (["rig.fan_cmd", "rig.heater_cmd"], ["Heater", "Fan"]),
        (["Temp 2", "Temp 1"], ["T1", "T2"]),
        (["Load", "drive"], ["volt", "load"]),
    ],
)
def test_names_that_look_reordered_are_refused(given, wanted):
    for row in first_rows(given, wanted):
        with pytest.raises(ValueError, match="are expected"):
            row()
