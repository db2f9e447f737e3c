"""Naming files that are not delimited text, by their first bytes or their suffix."""

import re
from typing import NamedTuple

from rowfeed.errors import DataError
from rowfeed.formats.lines.format import Head, Syntax, first_undecodable
from rowfeed.storage.remote.urls import redacted
from rowfeed.storage.unpacking import plain_suffix

_BYTES_JUDGED = 4 << 10
_LIBSVM = (
    rb"(\s*+#[^\n]*+)*+"
    rb"(?=.{0,4000}? \d++:(?![0-5]\d\b)\S++ ++\d++:)"  # two pairs that are not times of day
    rb"(\s*+[-+]?[\d.,]++( qid:\d+)?( ++\d++:[-+.\deE]++)++ *+(#[^\n]*+)?(\r?\n|\Z)|\s*+\Z){2}"
)


class _Format(NamedTuple):
    name: str
    start: bytes  # a pattern; empty where only the suffix tells
    suffixes: str
    advice: str


def _unread(name: str, start: bytes, suffixes: str, tool: str) -> _Format:
    advice = f", which rowfeed does not read. Load it with {tool}, and save the table as Parquet or CSV."
    return _Format(name, start, suffixes, advice)


def _read_by(name: str, start: bytes, reader: str) -> _Format:
    return _Format(name, start, "", f", not delimited text. Open it with {reader}.")


_FORMATS = (
    _unread(
        "a MATLAB file", rb"MATLAB \d\.\d MAT-file", ".mat", "scipy.io.loadmat, or h5py from version 7.3"
    ),
    _unread("an Excel workbook", rb"\xd0\xcf\x11\xe0", ".xls .xlsx .xlsb .xlsm", "pandas.read_excel"),
    _unread("an SQLite database", rb"SQLite format 3\0", ".sqlite .sqlite3", "pandas.read_sql"),
    _unread("a DuckDB database", rb".{8}DUCK.\0", ".duckdb", "duckdb"),
    _unread("an Access database", rb"\0\x01\0\0Standard (Jet|ACE)", ".mdb .accdb", "mdbtools"),
    _unread("a pickle", rb"\x80[\x02-\x05]", ".pkl .pickle .joblib .pt .pth", "the library that wrote it"),
    _unread("an ORC file", rb"ORC[^\n]{0,200}?[\0-\x08]|ORC\n[\0-\x08]", ".orc", "pyarrow.orc"),
    _unread("an Avro file", rb"Obj\x01", ".avro", "fastavro"),
    _unread("a Stata file", rb"<stata_dta>", ".dta", "pandas.read_stata"),
    _unread("a SAS file", rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", ".sas7bdat .xpt", "pandas.read_sas"),
    _unread("an SPSS file", rb"\$FL[23]@", ".sav .zsav", "pandas.read_spss"),
    _unread("an R data file", rb"RD[AXB][23]\n|X\n\0\0\0[\x02\x03]", ".rds .rda .rdata", "R or pyreadr"),
    _unread("a classic netCDF file", rb"CDF[\x01\x02\x05]", "", "xarray"),
    _unread("a FITS file", rb"SIMPLE  = +T", ".fits", "astropy"),
    _unread("a dBASE table", b"", ".dbf", "dbfread"),
    _unread("a TFRecord file", b"", ".tfrecord .tfrecords", "TensorFlow"),
    _unread("a safetensors file", rb'.{4}\0{4}\{"', ".safetensors", "safetensors"),
    _unread("an IDX file", rb"\0\0[\x08-\x0e][\x01-\x04]\0", "", "numpy.fromfile"),
    _unread("a PDF document", rb"%PDF-\d", "", "a tool that extracts tables"),
    _unread("a Matrix Market file", rb"%%MatrixMarket ", "", "scipy.io.mmread"),
    _unread("an ARFF file", rb"(?i:(\s*+%[^\n]*+)*+\s*+@relation\s)", "", "scipy.io.arff.loadarff"),
    _unread("a LIBSVM file of index:value pairs", _LIBSVM, "", "sklearn.datasets.load_svmlight_file"),
    _unread(
        "an HTML page",
        rb"(?i:\s*+(<\?xml[^>]*+>\s*+)?<(!doctype html|html|table)[\s>])",
        "",
        "pandas.read_html",
    ),
    _unread("an XML document", rb"\s*+<\?xml\s", "", "pandas.read_xml"),
    _Format("a Brotli file", b"", ".br", ", which rowfeed does not read. Unpack it with `brotli -d`."),
    _Format("a 7z or RAR archive", rb"7z\xbc\xaf|Rar!\x1a", "", ". Extract it, and read the files in it."),
    _Format(
        "a Git LFS pointer",
        rb"version https://git-lfs",
        "",
        ", not the data itself. Fetch that with `git lfs pull`.",
    ),
    _read_by("a Parquet file", rb"PAR1[\x15\x19]", "read_parquet"),
    _read_by("an Arrow file", rb"ARROW1\0|\xff{4}.{2}\0\0", "read_arrow"),
    _read_by("an HDF5 file", rb"\x89HDF", "read_hdf5"),
    _read_by("a NumPy file", rb"\x93NUMPY", "read_npy"),
    _read_by("a picture", rb"\xff\xd8\xff|\x89PNG", "read_images"),
)


def refuse_foreign(head: Head) -> None:
    """A suffix counts only for binary content: many programs export text under the name of a workbook."""
    text = head.text.removeprefix(b"\xef\xbb\xbf")
    found = [form for form in _FORMATS if form.start and re.match(form.start, text, re.DOTALL)]
    start, suffix = text[:_BYTES_JUDGED], plain_suffix(redacted(head.path))
    is_binary = b"\0" in start or first_undecodable(start, Syntax(), is_whole=False) is not None
    if is_binary and re.search(rb"[\0-\x08]", start) and not start.startswith((b"\xff\xfe", b"\xfe\xff")):
        found += [form for form in _FORMATS if suffix in form.suffixes.split()]
    if found:
        raise DataError(f"this is {found[0].name}{found[0].advice}", path=head.path)
