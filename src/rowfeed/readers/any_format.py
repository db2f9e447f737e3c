"""`read`: the reader that suits a path."""

import os
import re
import warnings
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import islice
from typing import Any

import numpy as np

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, DataWarning, printable, warn
from rowfeed.formats.arrays import hdf5, npy
from rowfeed.formats.csv.choices import CsvChoices
from rowfeed.formats.csv.dialect import sample_rows, usual_width
from rowfeed.formats.csv.foreign import refuse_foreign
from rowfeed.formats.csv.notes import find_top, head_with_table
from rowfeed.formats.lines.format import HEAD_BYTES, Head, Syntax, first_undecodable
from rowfeed.formats.media.kinds import CLIPS
from rowfeed.formats.tokens import opening as tokens
from rowfeed.readers.old_rules import takes_compat
from rowfeed.readers.options import CsvOptions, TextOptions, like_schema
from rowfeed.schema.features.chat import Chat
from rowfeed.schema.features.chat.columns import NAMES, make_chats
from rowfeed.schema.features.chat.messages import are_messages
from rowfeed.schema.features.media import audio, image
from rowfeed.schema.features.texts.pretrained import NATIVE_NAMES
from rowfeed.schema.values import Spelling, is_grouped_number
from rowfeed.storage.archives.folders import archive_kind
from rowfeed.storage.file import File
from rowfeed.storage.files import (
    Options,
    Paths,
    all_spelled,
    expanded,
    find_files,
    is_folder,
    is_pipe,
    joined,
    repeatable,
    spelled,
    walk,
)
from rowfeed.storage.folders.braces import has_braces
from rowfeed.storage.remote.urls import is_url, redacted
from rowfeed.storage.unpacking import open_sequential, plain_suffix
from rowfeed.table.table import Table

_BY_SUFFIX = {
    "csv": (".csv", ".psv", ".tab", ".tsv"),
    # Spelled out, because these modules import pyarrow.
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "hdf5": hdf5.SUFFIXES,
    "npy": npy.SUFFIXES,
    "images": image.SUFFIXES,
    "audio": audio.SUFFIXES,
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
_JSON_ARRAY = re.compile(rb"\s*\[\s*\{")
_FILES_LOOKED_AT, _RECORDS_LOOKED_AT = 200, 32
_FEWEST_UNDER_NOTES = 5
_BESIDE_ARROW = ("state.json", "dataset_info.json", "dataset_dict.json")  # in a Hugging Face folder
_BESIDE_SHARDS = ("_info.json", "sizes.json")  # timm's and OpenCLIP's
_CSV_ONLY = CsvOptions.__annotations__.keys() - TextOptions.__annotations__.keys()
_NESTED = ("jsonl", "parquet", "arrow")
_OF_LINES = ("encoding", "skip_rows", "max_row_bytes")
FORMAT_OPTIONS = {  # those that say how a file is laid out
    "jsonl": ("field", *_OF_LINES),
    "csv": ("sep", "header", "names", "quote", "escape", "ragged", "empty_rows", "check_totals", *_OF_LINES),
    "parquet": (),
    "arrow": (),
}
CHATS_ONLY = {"chat_template", "template_variables", "today", "columns", "roles"}
_NEVER_TOKENS = ("csv", "hdf5", "images", "audio")
TOKENS_ONLY = {"dtype", "eos", "column", "vocab_size", "pad_id"}


@takes_compat
def read(path: Paths, **options: Any) -> Any:
    """Open `path` with the reader that its extension, or failing that its content, calls for.

    With a pretrained `tokenizer`, rows that hold lists of messages go to `read_chat`. Archives and tables
    that hold pictures or clips go to `read_images` or `read_audio`.

    >>> data = rf.read("train.parquet", label="target")
    """
    path = repeatable(path)
    if _asks_for_chats(path, options):
        return import_module("rowfeed").read_chat(path, **options)
    return reader_for(path, options.get("storage_options"), options)(path, **options)


def _asks_for_chats(path: Paths, options: Mapping[str, Any]) -> bool:
    """Columns of plain text stay a table, as they are for `read_jsonl`, unless an option says otherwise."""
    if (like := like_schema(options.get("like"))) or old_rules():
        return bool(like and like.feature(Chat))
    if options.get("tokenizer") in (None, *NATIVE_NAMES):
        return False
    if options.keys() & (CHATS_ONLY - {"columns"}):  # by which a user of pandas may mean features=
        return True
    from rowfeed.readers.chats import ChatOptions  # which imports pyarrow

    if options.keys() - ChatOptions.__annotations__.keys() - {"streaming"} or not (
        paths := all_spelled(path)
    ):
        return False
    if options.keys() & CHATS_ONLY:
        return True
    with suppress(ValueError, OSError):  # the reader itself will say what is wrong
        records = first_records(paths, options, NAMES, [*FORMAT_OPTIONS])
        if not are_chats(records):
            return False
        if any(are_messages(value) for record in records for value in record.values()):
            return True
        warn(f"{printable(redacted(paths[0]))}: this is read as a table. For chats, use read_chat().")
    return False


def are_chats(records: Sequence[Mapping[str, Any]]) -> bool:
    return make_chats({key for one in records for key in one if isinstance(one[key], str | list | dict)})


def reader_for(
    path: Paths, storage_options: Options = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """The `options` that the user gave settle a doubt between CSV and text, and may ask for tokens."""
    names = [path] if isinstance(path, str | os.PathLike) else list(islice(path, 1))
    if not names:
        raise ValueError("The list of files is empty.")
    name, options = spelled(names[0]), options or {}
    if options.keys() & TOKENS_ONLY and _FORMATS.get(plain_suffix(redacted(name))) not in _NEVER_TOKENS:
        kind = "tokens"
    elif name == "-":
        kind = "csv"
    else:
        try:
            like = like_schema(options.get("like"))
            sample = _sample_name(name, storage_options, bool(like.audio) if like else not old_rules())
            kind = _kind_of(sample, {**options, "storage_options": storage_options})
        except FileNotFoundError:
            if not tokens.is_prefix(name, storage_options):
                raise
            kind = "tokens"
    if kind == "text" and _need_columns(options):
        kind = "csv"
    reader: Callable[..., Any] = getattr(import_module("rowfeed"), f"read_{kind}")
    return reader


def _kind_of(name: str, options: Mapping[str, Any]) -> str:
    """A container of pictures or clips goes by what it holds."""
    from rowfeed.readers.media.choosing import media_in_archive, media_in_table  # which import this module

    if archive_kind(name) and (media := media_in_archive(name, options)):
        return media
    kind = _format_of(name, options["storage_options"], options.get("encoding"))
    return media_in_table(name, kind, options) or kind


def format_of_records(path: str, storage_options: Options, kinds: Sequence[str] = _NESTED) -> str | None:
    """The one of these `kinds` that the file or the commonest files are of."""
    name = _sample_name(path, storage_options)
    kind = _FORMATS.get(plain_suffix(redacted(name)))
    if kind is None and (os.path.isfile(name) or is_url(name)):
        with suppress(DataError, FileNotFoundError):
            kind = _format_of(name, storage_options, None)
    return kind if kind in kinds else None


def first_records(
    paths: Paths, options: Mapping[str, Any], lists: Sequence[str], kinds: Sequence[str] = _NESTED
) -> list[dict[str, Any]]:
    """A few rows, as the file has them, to tell what they are. Only a `format_of_records` has any.

    A lone JSON object with any of the `lists` is a row, and not a whole table.
    """
    paths, storage_options = all_spelled(paths), options.get("storage_options")
    if is_pipe(path := paths[0]) or (kind := format_of_records(path, storage_options, kinds)) is None:
        return []
    read = partial(getattr(import_module("rowfeed"), f"read_{kind}"), raw=True, streaming=True)
    own = {
        name: options[name]
        for name in options.keys() & {*FORMAT_OPTIONS[kind], "on_error", "max_bad_fraction"}
    }
    if kind == "jsonl":
        own["sequences"] = lists
    elif kind == "csv" and "names" not in own:
        own.setdefault("header", True)  # which rows of text leave in doubt
    # Only its folder says which Arrow files are those of a saved data set.
    one = path if kind == "arrow" else _sample_name(path, storage_options)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        try:
            rows = read(one, storage_options=storage_options, **own)
        except DataError:  # that file may be an empty shard
            rows = read(paths, storage_options=storage_options, **own)
    sample: Table = rows.source.decoder.source.table
    return sample.records(np.arange(min(len(sample), _RECORDS_LOOKED_AT)))


def _need_columns(options: Mapping[str, Any]) -> bool:
    """Whether the options make sense only for a table: lines of text have no header to name a label in."""
    return bool(options.keys() & _CSV_ONLY) or str(options.get("label")) not in ("None", "-1", "0", "1")


def _sample_name(path: str, storage_options: Options, counts_clips: bool = True) -> str:
    """A file that stands for a folder or a glob: the first of the commonest known format."""
    if is_folder(path, storage_options):
        names = [joined(path, name) for name in islice(walk(path, storage_options), _FILES_LOOKED_AT)]
        names = [name for name in names if os.path.basename(name) not in _BESIDE_ARROW] or names
    else:
        # With their suffix, no store is asked about each of the names that braces stand for.
        suffix = plain_suffix(redacted(path)) if is_url(path) and has_braces(path) else ""
        names = expanded(path, [suffix] if suffix else None, storage_options)[:_FILES_LOOKED_AT]
    if not names:
        raise FileNotFoundError(f"{printable(redacted(path))}: the folder has no files.")
    kinds = [*map(format_by_suffix, names)]
    if archives := [name for name, kind in zip(names, kinds, strict=True) if not kind and archive_kind(name)]:
        stems = {name.rpartition(".")[0] for name in archives if archive_kind(name) == "tar"}
        # Shards have files beside them, as img2dataset's 00000.parquet and 00000_stats.json.
        are_figures = kinds.count("images") < len(stems)
        passed = (None, "images") if are_figures else (None,)
        others = (name for name, kind in zip(names, kinds, strict=True) if kind not in passed)
        if all(name.startswith((*stems,)) or name.endswith(_BESIDE_SHARDS) for name in others):
            return archives[0]
    commonest = Counter(kind for kind in kinds if kind and (counts_clips or kind != "audio")).most_common(1)
    return names[kinds.index(commonest[0][0])] if commonest else names[0]


def format_by_suffix(name: str) -> str | None:
    return _FORMATS.get(plain_suffix(redacted(name)))


def format_by_magic(start: bytes) -> str | None:
    kinds = (kind for magic, kind in _BY_MAGIC.items() if start.startswith(magic))
    return next(kinds, "audio" if CLIPS.start.match(start) else None)


def _format_of(name: str, storage_options: Options, encoding: str | None) -> str:
    suffix = plain_suffix(redacted(name))
    if suffix in _FORMATS:
        return _FORMATS[suffix]
    if is_pipe(name):
        return "text" if suffix == ".txt" else "csv"
    if tokens.is_of_megatron(name, storage_options):
        return "tokens"
    of_size = partial(_head, find_files(name, None, storage_options)[0])
    head = of_size(HEAD_BYTES)
    if kind := format_by_magic(head.text):
        return kind
    start = head.text.lstrip(b"\xef\xbb\xbf \r\n")
    if start.startswith(b'{"') or (_JSON_ARRAY.match(start) and not old_rules()):
        return "jsonl"
    if not old_rules():
        refuse_foreign(head)
    if suffix in (".bin", ".idx") and not encoding and _is_binary(head.text):
        return "tokens"
    return "csv" if _is_table(head_with_table(head, of_size, CsvChoices())) else "text"


def _head(file: File, size: int) -> Head:
    with open_sequential(file) as content:
        start = content.read(size)
    return Head(start, len(start) < size, file.name)


def _is_binary(start: bytes) -> bool:
    """Text may have a stray control character, and UTF-16 has many."""
    if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or not re.search(rb"[\0-\x08]", start):
        return False
    return 4 * start.count(0) > len(start) or first_undecodable(start, Syntax(), is_whole=False) is not None


def _is_table(head: Head) -> bool:
    """Whether the lines split evenly into fields, other than as a text and its label do."""
    syntax, start, notes, _ = find_top(head, len(BOM_UTF8) * head.text.startswith(BOM_UTF8), CsvChoices())
    rows = sample_rows(head, start, syntax)
    width, cells = usual_width(rows), [cell for row in rows for cell in row.cells if cell]
    numbers = sum(Spelling().number(cell) is not None or is_grouped_number(cell) for cell in cells)
    if notes and (len(rows) < _FEWEST_UNDER_NOTES or numbers < 0.2 * len(cells)):
        return False  # prose may end in a list
    if width == 1 or (width == 2 and syntax.separator == "\t"):
        return numbers > 0.8 * len(cells)
    return sum(len(row.cells) == width for row in rows) >= 0.9 * len(rows)
