import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from theano_sysid.data import body, dataset
from theano_sysid.data.read import read

U, Y = [0.5, -1.25, 2.0], [10.5, 1200.25, 3.0]
ROWS = "0.5,10.5\n-1.25,1200.25\n2,3\n"
CLEAN = "u,y\n" + ROWS


@pytest.fixture
def load(tmp_path):
    def load(content, inputs="u", outputs="y", **options):
        path = tmp_path / "rig.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, inputs, outputs, **options)

    return load


def assert_clean(data):
    assert (data.u[0][:, 0].tolist(), data.y[0][:, 0].tolist()) == (U, Y)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        "# " + CLEAN.replace(",", " "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("\n", ",\n") + "\n",
        CLEAN.replace("\n", "\n\n,\n"),
        CLEAN.replace("-", "−"),
        CLEAN.replace("1200.25", '"1,200.25"'),
        CLEAN.replace("2,3", "# paused\n2,3"),
        "Rig 3, second run\nRate,1000\n\n" + CLEAN,
        "U,Y\n" + ROWS,
        "u,y\nV,rpm\n" + ROWS,
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", ", "),
        "u,y\nMotor voltage,Shaft speed\nV,rpm\nSmp,Avg\n" + ROWS,
        CLEAN.replace("2,3", "u,y\n2,3"),
        ("u [V],y [°C]\n" + ROWS).encode("cp1252"),
        'u,y\n"0,5","10,5"\n"-1,25","1200,25"\n2,3\n',
        '"u","y","Ts",\n0.5,10.5,4,\n-1.25,1200.25,,\n2,3,,\n\n',
        ',u,y,note\n0,0.5,10.5,"two\nlines"\n1,-1.25,1200.25,"a, b"\n2,2,3,\n',
    ],
)
@pytest.mark.parametrize("block", [1 << 22, 24])
def test_files_as_people_save_them(load, content, block, monkeypatch):
    monkeypatch.setattr(body, "_BLOCK_CHARACTERS", block)
    assert_clean(load(content))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        ROWS,
        "Dryer\n" + ROWS,
        "Title\nu,y\n[V],[rpm]\n" + ROWS,
        "   5.0e-001\t   1.05e+001\t\n  -1.25e+000\t   1.20025e+003\t\n   2.0e0\t   3.0e0\t\n",
        " 5.0e-001  1.05e+001\r\n-1.25e+000  1.20025e+003\r\n 2.0e+000  3.0e+000\r\n",
    ],
)
def test_columns_by_number(load, content):
    assert_clean(load(content, 0, "1"))


def test_odd_rows_without_a_header_are_neither_lost_nor_shifted(load):
    assert load("1,,\n2,3,4\n5,6,7\n", 0, [1, 2]).u[0][:, 0].tolist() == [1, 2, 5]
    for content in ("1,2\n3,5,4\n5,6\n", "1 2\n3 5 4\n5 6\n"):
        with pytest.raises(ValueError, match="row 2 has 3 cells"):
            load(content, 0, 1)


def test_numbering_written_by_pandas_is_no_sample(load):
    assert load("0,1\n0.5,1.5\n2.5,3.5\n", 0, 1).samples == 2


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=6),
    st.sampled_from([",.", ";,", ";.", "\t.", " ."]),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, marks):
    path = tmp_path_factory.mktemp("exact") / "a.txt"
    rows = "".join(f"0.5{marks[0]}{value!r}\n" for value in values).replace(".", marks[1])
    path.write_text(f"u{marks[0]}y\n{rows}")
    assert read(path, "u", "y").y[0][:, 0].tolist() == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("u,y\n", "no rows of numbers"),
        (bytes(range(256)), "not text.*encoding="),
        ("a,b\n" + ROWS, "no column 'u'; its columns are 'a', 'b'"),
        ("u,u,y\n1,2,3\n", "give its number"),
        ("Title\n\n" + CLEAN + "\n,4\n", "row 8, column 'u': an input cannot be empty"),
        (CLEAN + "NaN,NaN\n1,2\n", "row 5, column 'u'"),
        (CLEAN + "1,inf\n", "row 5, column 'y': the value is infinite"),
        (CLEAN + "1,OVER\n", "row 5, column 'y': 'OVER' is not a real number"),
        ("u,y\nERR,ERR\n" + ROWS, "row 2, column 'u': 'ERR'"),
        (CLEAN + "1,5,2\n", "row 5 has 3 cells"),
        ("u,y\n0,5,1,5\n2,5,3,5\n", "row 2 has 4 cells"),
        ("u x y\n1 2 3\n4 6\n7 8 9\n1 2 3\n", "row 3 has 2 cells"),
        (CLEAN + "1.2", "row 5: the last row looks cut off"),
        ("u,y\n" + "1,2.50e+03\n" * 12 + "1,2.5", "row 14: the last row looks cut off"),
        (CLEAN + '1,"2\n3,4\n', "never closed"),
        ("u\ty\n1,234\t2\n3\t4\n", "row 2, column 'u': '1,234' is ambiguous"),
        ("u,y\n" + "1,2\n" * 1500 + "3,4\0\0\n", "row 1502: the file is damaged"),
    ],
)
def test_faults_get_one_line(load, content, message):
    with pytest.raises(ValueError, match=message) as caught:
        load(content)
    assert "\n" not in str(caught.value)


def test_decimal_settles_an_ambiguous_number(load):
    assert load("u\ty\n1,234\t2\n", decimal=",").u[0][0, 0] == 1.234


def test_empty_outputs_are_not_measured(load):
    data = load("u,y,z\n1,,5\n2,n/a,\n3,4,6\n", outputs=["y", "z"])
    np.testing.assert_array_equal(data.y[0], [[np.nan, 5], [np.nan, np.nan], [4, 6]])


def test_empty_row_in_a_lone_output_is_ambiguous(load):
    content = "y\n1\n\n3\n\n"
    with pytest.raises(ValueError, match="row 3 is empty"):
        load(content, None)
    assert load(content, None, empty_rows="skip").y[0].tolist() == [[1], [3]]
    for data in (load(content, None, empty_rows="missing"), load('y\n1\n""\n3\n', None)):
        np.testing.assert_array_equal(data.y[0][:, 0], [1, np.nan, 3])


def test_one_column_with_decimal_commas(load):
    assert load("y\n0,5\n2\n1,25\n", None).y[0][:, 0].tolist() == [0.5, 2, 1.25]


@pytest.mark.parametrize("rows", [101, 5000])
def test_too_many_rows(load, monkeypatch, rows):
    monkeypatch.setattr(dataset, "MAX_SAMPLES", 100)
    with pytest.raises(ValueError, match="limit of 100"):
        load("u,y\n" + "1,2\n" * rows)
