"""`read`: the reader that suits a path."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from importlib import import_module
from itertools import islice
from typing import Any

from rowfeed.errors import printable
from rowfeed.formats.arrays import hdf5, npy
from rowfeed.formats.csv.dialect import find_syntax, sample_rows, usual_width
from rowfeed.formats.lines.format import HEAD_BYTES, Head
from rowfeed.readers.options import CsvOptions, TextOptions
from rowfeed.schema.features import image
from rowfeed.schema.values import Spelling, is_grouped_number
from rowfeed.storage.files import Options, Paths, expanded, find_files, is_folder, joined, spelled, walk
from rowfeed.storage.remote.urls import redacted
from rowfeed.storage.unpacking import open_sequential, plain_suffix

_BY_SUFFIX = {
    "csv": (".csv", ".psv", ".tab", ".tsv"),
    # Spelled out, because these modules import pyarrow.
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "hdf5": hdf5.SUFFIXES,
    "npy": npy.SUFFIXES,
    "images": image.SUFFIXES,
}
_FORMATS = {suffix: kind for kind, suffixes in _BY_SUFFIX.items() for suffix in suffixes}
_BY_MAGIC = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"\x89HDF": "hdf5",
    b"\x93NUMPY": "npy",
    b"\xff\xd8\xff": "images",
    b"\x89PNG": "images",
}
_FILES_LOOKED_AT = 200
_BESIDE_ARROW = ("state.json", "dataset_info.json", "dataset_dict.json")  # in a Hugging Face folder
_CSV_ONLY = CsvOptions.__annotations__.keys() - TextOptions.__annotations__.keys()


def read(path: Paths, **options: Any) -> Any:
    """Open `path` with the reader that its extension, or failing that its content, calls for.

    >>> data = rf.read("train.parquet", label="target")
    """
    return reader_for(path, options.get("storage_options"), options)(path, **options)


def reader_for(
    path: Paths, storage_options: Options = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """The `options` that the user gave settle a doubt between CSV and text."""
    names = [path] if isinstance(path, str | os.PathLike) else list(islice(path, 1))
    if not names:
        raise ValueError("The list of files is empty.")
    name = spelled(names[0])
    kind = "csv" if name == "-" else _format_of(_sample_name(name, storage_options), storage_options)
    if kind == "text" and options and _need_columns(options):
        kind = "csv"
    reader: Callable[..., Any] = getattr(import_module("rowfeed"), f"read_{kind}")
    return reader


def _need_columns(options: Mapping[str, Any]) -> bool:
    """Whether the options make sense only for a table: lines of text have no header to name a label in."""
    return bool(options.keys() & _CSV_ONLY) or str(options.get("label")) not in ("None", "-1", "0", "1")


def _sample_name(path: str, storage_options: Options) -> str:
    """A file that stands for a folder or a glob: the first of the commonest known format."""
    if is_folder(path, storage_options):
        names = [joined(path, name) for name in islice(walk(path, storage_options), _FILES_LOOKED_AT)]
        names = [name for name in names if os.path.basename(name) not in _BESIDE_ARROW] or names
    else:
        names = expanded(path, None, storage_options)[:_FILES_LOOKED_AT]
    if not names:
        raise FileNotFoundError(f"{printable(redacted(path))}: the folder has no files.")
    kinds = [_FORMATS.get(plain_suffix(redacted(name))) for name in names]
    commonest = Counter(filter(None, kinds)).most_common(1)
    return names[kinds.index(commonest[0][0])] if commonest else names[0]


def _format_of(name: str, storage_options: Options) -> str:
    suffix = plain_suffix(redacted(name))
    if suffix in _FORMATS:
        return _FORMATS[suffix]
    if os.path.exists(name) and not os.path.isfile(name):
        return "text" if suffix == ".txt" else "csv"  # a look at a pipe would use it up
    with open_sequential(find_files(name, None, storage_options)[0]) as content:
        start = content.read(HEAD_BYTES)
    for magic, kind in _BY_MAGIC.items():
        if start.startswith(magic):
            return kind
    if start.lstrip(b"\xef\xbb\xbf \r\n").startswith(b'{"'):
        return "jsonl"
    return "csv" if _is_table(Head(start, len(start) < HEAD_BYTES, name)) else "text"


def _is_table(head: Head) -> bool:
    """Whether the lines split evenly into fields, other than as a text and its label do."""
    rows = sample_rows(head, 0, syntax := find_syntax(head, 0, None, None))
    width, cells = usual_width(rows), [cell for row in rows for cell in row.cells if cell]
    numbers = sum(Spelling().number(cell) is not None or is_grouped_number(cell) for cell in cells)
    if width == 1 or (width == 2 and syntax.separator == "\t"):
        return numbers > 0.8 * len(cells)
    return sum(len(row.cells) == width for row in rows) >= 0.9 * len(rows)
