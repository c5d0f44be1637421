"""Logs as instruments, spreadsheets and MATLAB lay them out."""

import struct
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from theano_sysid.data import body
from theano_sysid.data.read import read

N = 30
K = np.arange(N)
T, U, Y = K / 4, K % 7 + 100, K * 1.5 - 3


def rows(form):
    return "".join(
        form.format(k=k, t=t, ms=250 * k, u=u, y=y, clock=f"09:30:{t:06.3f}") + "\n"
        for k, t, u, y in zip(K, T, U, Y, strict=True)
    )


def assert_whole(data, dt=0.25):
    np.testing.assert_array_equal(np.hstack(data.u + data.y), np.c_[U, Y])
    assert data.dt == dt


@pytest.fixture
def load(tmp_path):
    def load(content, inputs="u", outputs="y", encoded="utf-8", name="log.txt", **options):
        (tmp_path / name).write_text(content, encoded)
        return read(tmp_path / name, inputs, outputs, **options)

    return load


LOGS = {
    "comma and space": "time_ms, u, y\n" + rows("{ms}, {u}, {y}"),
    "unit missing at the left": "Scan  Time   u    y\n      ms     V    rpm\n"
    + rows("{k:<5} {ms:<6} {u}  {y}"),
    "unit missing inside, flush right": "   u  Scan  Time      y\n   %          ms      m\n"
    + rows("{u:4} {k:5} {ms:5} {y:6}"),
    "unit missing, with tabs": "Scan\tTime\tu\ty\n\tms\tV\t\n" + rows("{k}\t{ms}\t{u}\t{y}"),
    "unit of two words": "Scan  Time   u    y\n      ms     V    deg C\n"
    + rows("{k:<5} {ms:<6} {u}  {y}"),
    "rare units": "Time,u,y\n\nms,kWh,pH\n" + rows("{ms},{u},{y}"),
    "units above": "ms,V,m\nTime,u,y\n" + rows("{ms},{u},{y}"),
    "monitor with messages": "u,y\n"
    + rows("{clock}: {u},{y}").replace("\n", "\n09:30:00.100: Motor on, speed 3\n", 1),
    "names with spaces": "Test time  u  y\ns  V  m\n" + rows("{t}  {u}  {y}"),
    "four header rows": '"TOA5","Hill","CR300","17"\n"TIMESTAMP","RECORD","u","y"\n'
    '"TS","RN","V","Deg C"\n"","","Smp","Avg"\n' + rows('"2025-03-14 {clock}",{k},{u},{y}'),
    "settings under the names": "time,u,y\nRange,10,10\n" + rows("{t},{u},{y}"),
    "settings above": "Channels\t2\t\nX_Dimension\tTime\tTime\nX0\t0\t0\nX_Value\tu\ty\tComment\n"
    + rows("{t}\t{u}\t{y}"),
    "date and time apart": "Date Time u y\n" + rows("2025-03-14 {clock} {u} {y}"),
    "monitor": "09:29:58.001 -> Booting\n09:29:59.900 -> u,y\n" + rows("{clock} -> {u},{y}"),
    "monitor with spaces": "09:29:59.900 > u y\n" + rows("{clock} > {u} {y}"),
    "monitor with dates": "[2025-03-14 09:29:59.900] u\ty\n"
    + rows("[2025-03-14 {clock}] {u}\t{y}")
    + "[2025-03-14 09:31:00.000] done\n",
    "monitor and own clock": "09:30:00.000 -> t_ms,u,y\n" + rows("09:30:00.000 -> {ms},{u},{y}"),
}


@pytest.mark.parametrize("name", LOGS)
def test_text_logs(load, name):
    assert_whole(load(LOGS[name]))


def test_channels_named_by_number_and_columns_given_by_number(load):
    assert_whole(load("x-axis,3,4\nsecond,Volt,Volt\n" + rows("{t:+.5E},{u},{y}"), "3", "4"))
    assert_whole(load(LOGS["four header rows"], 2, 3))
    assert_whole(load(rows("{clock} -> {u},{y}"), 1, 2))


@pytest.mark.parametrize("delimiter", " ,")
def test_units_that_stand_under_no_name_are_not_guessed(load, delimiter):
    content = ("Scan Time u y\nmin s V\n" + rows("{k} {t} {u} {y}")).replace(" ", delimiter)
    with pytest.raises(ValueError, match="unit of time column 'Time'"):
        load(content)
    assert_whole(load(content, time_unit="s"))


@pytest.mark.parametrize("encoded", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_names_in_the_encodings_of_excel(load, encoded):
    data = load("t;Débit [m³/h];Höhe\n" + rows("{t};{u};{y}"), "débit", "höhe", encoded)
    assert data.input_names + data.output_names == ("Débit [m³/h]", "Höhe")


def test_another_encoding_and_text_that_is_named_xls(load):
    content = "t\tток\ty\n" + rows("{t}\t{u}\t{y}")
    assert_whole(load(content, "ток", "y", "cp1251", "log.xls", encoding="cp1251"))


@pytest.mark.parametrize(
    ("form", "footer"),
    [
        ("{k},{u},{y}", "Total,1,2\n"),
        ("{k},{u},{y}", ",,\nMittelwert,1,2\nMaximum,3,4"),
        ("{k},{u},{y}", "\nStopped by operator\n30 rows, 0 errors, 1 file, at 12:00\n"),
        ("{k} {u} {y}", "30 samples written\n"),
        ("{k} {u} {y}", "-------\n30 samples\n"),
        ("lot{k},{u},{y}", "Average,1,2\n"),
        ("lot{k},{u},{y}", f",{U.sum()},{Y.sum()}\n"),
    ],
)
@pytest.mark.parametrize("block", [1 << 22, 40])
def test_what_stands_under_a_table_is_left_out_and_named(load, form, footer, block, monkeypatch):
    monkeypatch.setattr(body, "_BLOCK_CHARACTERS", block)
    monkeypatch.setattr(body, "_FOOTER_ROWS", 8)
    data = load(form.format(k="", u="u", y="y").replace(" u", "n u") + "\n" + rows(form) + footer)
    assert_whole(data, dt=None)
    assert "left out" in data.notes[0] and ("row 32" in data.notes[0] or "row 33" in data.notes[0])


def test_a_first_row_with_numbers_is_never_dropped_in_silence(load):
    assert "row 2 ('Range')" in load(LOGS["settings under the names"]).notes[0]
    with pytest.raises(ValueError, match="row 2, column 'u': '#REF!'"):
        load("u,y\n#REF!,1\n" + rows("{u},{y}"))


def test_text_among_the_samples_is_no_footer(load):
    with pytest.raises(ValueError, match="row 32, column 'u': 'paused'"):
        load("u,y\n" + rows("{u},{y}") + "paused\n1,2\n")
    data = load("mode,u,y\n" + rows("{k},{u},{y}") + "OVER,1,2\n" * 3)
    assert data.samples == N + 3 and not data.notes


def test_a_workbook_with_a_total_and_an_error(tmp_path):
    frame = pd.DataFrame({"t": T, "u": U, "y": Y, "ratio": [1, "#DIV/0!"] * 15}, dtype=object)
    frame.loc[N] = ["Total", 1, 2, 3]
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    assert_whole(read(tmp_path / "a.xlsx", "u", "y"))
    with pytest.raises(ValueError, match="row 3, column 'ratio': '#DIV/0!'"):
        read(tmp_path / "a.xlsx", "u", "ratio")


def test_an_old_workbook():
    path = Path(__file__).parent / "fixtures" / "boiler.xls"
    data = read(path, "u", "y")
    assert data.dt == 2 and data.y[0][:, 0].tolist() == [0.5, 1.5, 2.5, 3.5]
    with pytest.raises(ValueError, match="row 4, column 'ratio': '#DIV/0!'"):
        read(path, "u", "ratio")


@pytest.mark.parametrize("matrix", [np.c_[U, Y], np.c_[U, Y].T])
def test_a_bare_matrix(tmp_path, matrix):
    np.save(tmp_path / "a.npy", matrix)
    assert_whole(read(tmp_path / "a.npy", 0, 1), dt=None)


def structs(*elements):
    return np.array(
        [tuple(one.values()) for one in elements], [(key, object) for key in elements[0]]
    )


def save_version_7_3(path, variables):
    def write(group, name, value, kind="double"):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, inner in value.items():
                write(node, field, inner)
        elif isinstance(value, str):
            node, kind = group.create_dataset(name, data=[[ord(c)] for c in value]), "char"
        elif value.dtype.names:
            node, kind = group.create_group(name), "struct"
            for field in value.dtype.names:
                parts = [write(heap, str(len(heap)), one).ref for one in value[field]]
                node.create_dataset(field, data=[parts], dtype=h5py.ref_dtype)
        else:
            node = group.create_dataset(name, data=np.atleast_2d(value))
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        heap = file.create_group("#refs#")
        for name, value in variables.items():
            write(file, name, value)


@pytest.fixture(params=[savemat, save_version_7_3])
def load_mat(request, tmp_path):
    def load(variables, inputs, outputs):
        request.param(tmp_path / "a.mat", variables)
        return read(tmp_path / "a.mat", inputs, outputs)

    return load


SIGNALS = structs({"values": U, "label": "u"}, {"values": Y, "label": "y"})


@pytest.mark.parametrize(
    ("variables", "inputs", "outputs"),
    [
        ({"tout": T, "u": U, "y": Y}, "u", "y"),
        ({"a": {"Time": 2 * T}, "b": {"Time": T, "u": U, "y": Y}}, "b.u", "b.y"),
        ({"scope": {"time": T, "signals": SIGNALS}}, "u", "y"),
        ({k: {"time": T, "signals": {"values": v}} for k, v in [("a", U), ("b", Y)]}, "a", "b"),
        ({"s": {"time": T, "signals": SIGNALS}}, "s.signals{0}.values", "s.signals{1}.values"),
        ({"log": structs(*({"t": T[k], "u": U[k], "y": Y[k]} for k in K))}, "log.u", "log.y"),
    ],
)
def test_matlab_structs(load_mat, variables, inputs, outputs):
    assert_whole(load_mat(variables, inputs, outputs))


def test_a_struct_array_holds_experiments(load_mat):
    runs = structs(*({"t": T[:n], "u": U[:n], "y": Y[:n]} for n in (30, 12)))
    data = load_mat({"runs": runs}, "runs.u", "runs.y")
    assert [y[:, 0].tolist() for y in data.y] == [list(Y), list(Y[:12])] and data.dt == 0.25
    assert load_mat({"runs": runs}, "u", "y").samples == 42
    assert load_mat({"runs": runs}, "runs{1}.u", "runs{1}.y").samples == 12


def test_signals_with_clocks_of_their_own(load_mat):
    variables = {"drive": {"time": T[::3], "values": U[::3]}, "out": {"time": T, "values": Y}}
    data = load_mat(variables, "drive.values", "out.values")
    np.testing.assert_array_equal(np.hstack(data.u + data.y), np.c_[U[::3].repeat(3), Y])


def test_a_matlab_object_is_never_taken_for_numbers(tmp_path):
    save_version_7_3(tmp_path / "a.mat", {"t": T, "z": np.uint32([3707764736, 2, 1, 1, 1, 1])})
    with h5py.File(tmp_path / "a.mat", "r+") as file:
        file["z"].attrs.update(MATLAB_class=np.bytes_("timeseries"), MATLAB_object_decode=3)
    with pytest.raises(ValueError, match="'z' is a MATLAB timeseries object"):
        read(tmp_path / "a.mat", outputs="z")


def test_an_object_in_a_version_5_file_is_named(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def matrix(kind, *parts):
        return element(14, element(6, struct.pack("<II", kind, 0)) + b"".join(parts))

    handle = matrix(
        13, element(5, struct.pack("<ii", 6, 1)), element(1, b""), element(6, bytes(24))
    )
    savemat(tmp_path / "a.mat", {"t": T})
    with (tmp_path / "a.mat").open("ab") as file:
        file.write(matrix(17, *(element(1, text) for text in (b"z", b"MCOS", b"iddata")), handle))
    with pytest.raises(ValueError, match="its columns are 't'; 'z' is a MATLAB iddata object"):
        read(tmp_path / "a.mat", outputs="z")
