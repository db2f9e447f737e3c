"""A format that is not delimited text is named as what it is."""

import gzip
import pickle
import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest
from pyarrow import orc, parquet

import rowfeed as rf
from rowfeed.compat import rules_of
from rowfeed.readers.any_format import reader_for

BINARY = bytes(range(256))
LIBSVM = "-1 1:0.1 2:1 3:0.1\n+1 1:0.2 3:0.2\n" * 6


@pytest.mark.parametrize("read", [rf.read, rf.read_csv])
@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("a.txt", LIBSVM, "LIBSVM"),
        ("a.gz", gzip.compress(b"# ranks\n2 qid:1 1:3 7:1e-2 # doc\n0 qid:1 2:1\n"), "LIBSVM"),
        ("a.arff", "@relation t\n@attribute a numeric\n@data\n0.5\n", "ARFF"),
        ("a.csv", "% Iris\n\n@RELATION iris\n@ATTRIBUTE a REAL\n@DATA\n0.5\n", "ARFF"),
        ("a.mat", b"MATLAB 7.3 MAT-file".ljust(512) + b"\x89HDF" + BINARY, "MATLAB"),
        ("a.bin", b"MATLAB 5.0 MAT-file" + BINARY, "MATLAB"),
        ("a.mat", BINARY, "MATLAB"),
        ("a.xls", b"\xd0\xcf\x11\xe0" + BINARY, "Excel"),
        ("a", pickle.dumps([1, 2]), "pickle"),
        ("a", b"Obj\x01" + BINARY, "Avro"),
        ("a.dta", b"\x72\x02\x01\0" + BINARY, "Stata"),
        ("a.sas7bdat", BINARY, "SAS"),
        ("a", b"$FL2@(#) SPSS" + BINARY, "SPSS"),
        ("a.xml", '<?xml version="1.0"?>\n<rows/>', "XML"),
        ("a.csv", "\n<!DOCTYPE html>\n<title>Sign in</title>", "HTML"),
        ("a.csv", "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", "Git LFS"),
    ],
)
def test_the_format_is_named(write, read, name, content, named):
    with pytest.raises(rf.DataError, match=f"this is an? {named}"):
        read(write(content, name))


def test_files_from_their_own_writers_are_named(tmp_path):
    table = pa.table({"a": [1, 2]})
    orc.write_table(table, tmp_path / "a")
    parquet.write_table(table, tmp_path / "b")
    with closing(sqlite3.connect(tmp_path / "c")) as database:
        database.execute("create table t (a)")
    for name, named in {"a": "ORC", "b": "Parquet.*read_parquet", "c": "SQLite"}.items():
        with pytest.raises(rf.DataError, match=named):
            rf.read_csv(tmp_path / name, streaming=name == "a")
    assert rf.read_parquet(tmp_path / "b")[:].tolist() == [[1], [2]]


@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
@pytest.mark.parametrize(
    ("name", "text"), [("a.xls", "a\tb\n1\t2\n"), ("a.csv", "ORC,PAR1\n1,2\n"), ("a.csv", "1 10:30 11:45\n")]
)
def test_text_that_only_resembles_another_format_is_read(write, name, text):
    assert len(rf.read_csv(write(text, name), sep=" " if ":" in text else None)) == 1


def test_the_lines_of_a_named_format_can_still_be_text(write):
    path = write(LIBSVM, "a.txt")
    assert len(rf.read_text(path)) == 12
    with rules_of("0.1"):
        assert len(rf.read(path)) == 12


@pytest.mark.parametrize("text", ['[{"a": 1}]', '\ufeff[\n  {\n    "a": 1\n  }\n]', '\t[ {"a": 1} ]'])
def test_an_array_of_objects_goes_to_the_json_reader(write, text):
    assert reader_for(write(text, "export")) is rf.read_jsonl
