from pathlib import Path

import pytest

import theano_sysid as ts

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def model():
    return ts.fit(ts.read(EXAMPLES / "rig.csv", "volt", "speed"), "n4sid-em", 2, progress=False)


@pytest.fixture(scope="session")
def data():
    return ts.read(EXAMPLES / "rig_test.csv", "volt", "speed")
