"""Opens the data, past its bad rows if need be, and puts the report together."""

import json
import re
import warnings
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from rowfeed.cli.language import ADVICE, advised, overlooked_format
from rowfeed.cli.reader_flags import (
    Reader,
    options_of,
    pack_options,
    packed,
    reader_call,
    reads_numbers,
    window_options,
)
from rowfeed.cli.report.columns import describe_columns
from rowfeed.cli.report.containers import describe_container
from rowfeed.cli.report.labels import describe_label
from rowfeed.cli.report.media import describe_media
from rowfeed.cli.report.overlooked_files import note_of_files, with_note_of_files
from rowfeed.cli.report.preparing import column_origins, describe_preparation, describe_windows
from rowfeed.cli.report.tokens import describe_tokens
from rowfeed.data.dataset import Dataset
from rowfeed.errors import DataError, DataWarning, printable
from rowfeed.formats.arrays import hdf5
from rowfeed.formats.lines import text
from rowfeed.formats.tokens.table import TokenTable
from rowfeed.readers.joins import Join
from rowfeed.readers.lines import read_text
from rowfeed.schema.infer.options import NAMING_COLUMNS
from rowfeed.storage.files import find_files
from rowfeed.storage.remote.urls import redacted
from rowfeed.storage.unpacking import open_sequential
from rowfeed.table.bad_rows import MAX_BAD_FRACTION

Draw = Callable[[Any], None]

_BAD_ROWS_LISTED = 10
_HEAD_BYTES = 64 << 10
_SHOWN_ANYWAY = re.compile("data.bad_rows lists|categories that differ only by")


def build_report(
    path: str | list[str], flags: dict[str, Any], row: int | None = None, draw: Draw | None = None
) -> tuple[dict[str, Any], DataError | None]:
    """The report, and the error that these flags would give where bad rows had to be skipped for it.

    `draw` gets the data, and may meet bad rows too.
    """
    read, options = reader_call(path, flags)
    is_stream = options.get("streaming") or "pack" in options
    may_have_label = not (is_stream or flags.keys() & {"label", "pack"} or options.get("raw"))
    if read is read_text and may_have_label and _has_tabs(path, options):
        options["label"] = -1
    kind = overlooked_format(path, flags)
    notes, packing = [ADVICE[kind]] if kind else [], pack_options(flags, options)
    report = partial(_report, read, path, options, window_options(flags), packing, row, notes, draw)
    try:
        return report(), None
    except DataError as error:
        if kind == "tokens":
            return build_report(path, flags | {"format": kind}, row, draw)
        refusal = with_note_of_files(advised(error, kind), path, flags)
        if is_stream or "on_error" not in options_of(read):
            raise refusal from None
    try:
        return report(forgiving=True), refusal
    except ValueError:
        raise refusal from None


def _has_tabs(path: str | list[str], options: Mapping[str, Any]) -> bool:
    first = find_files(path, text.SUFFIXES, options.get("storage_options"))[0]
    with open_sequential(first, options.get("encoding")) as content:
        lines = [line for line in content.read(_HEAD_BYTES).split(b"\n") if line.strip()]
    return 2 * sum(b"\t" in line for line in lines) > len(lines)


def _report(
    read: Reader,
    path: str | list[str],
    options: dict[str, Any],
    windows: dict[str, Any],
    packing: dict[str, Any],
    row: int | None,
    notes: list[str],
    draw: Draw | None,
    forgiving: bool = False,
) -> dict[str, Any]:
    opening = dict(options)
    if reads_numbers(read, options):
        # Histograms are of the values as the file has them.
        missing = "error" if options.get("missing") == "error" else "nan"
        opening |= {"standardize": False, "one_hot": False, "missing": missing}
    if forgiving:
        opening |= {"on_error": "skip", "max_bad_fraction": 1.0}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        data = read(path, **opening)
        if isinstance(data, Dataset) and not windows:
            data._check_samples()
        described = {"windows": describe_windows(data.windows(**windows))} if windows else {}
        if packing and isinstance(blocks := packed(data, packing), Dataset):
            described["blocks"] = {"count": len(blocks), "length": packing["pack"]}
        if media := describe_media(data):
            described |= {"media": media, "container": describe_container(data)}
        if draw:
            draw(data)
    messages = dict.fromkeys(str(warning.message) for warning in caught if warning.category is DataWarning)
    notes = [*notes, *filter(None, [note_of_files(data, options)])]
    kind = read.__name__.removeprefix("read_")
    rows = len(data) if isinstance(data, Dataset) else None
    bad = len(data.bad_rows)
    if forgiving and rows:
        options = options | {"on_error": "skip"}
        if bad / (bad + rows) > options.get("max_bad_fraction", MAX_BAD_FRACTION):
            options["max_bad_fraction"] = (100 * bad // (bad + rows) + 1) / 100
    if data.schema.numbers:
        options = {**options, "standardize": options.get("standardize", True)}
    table = data.origin.report if isinstance(data, Dataset) else None
    binary = data.origin.table if rows and isinstance(data.origin.table, TokenTable) else None
    is_lazy = data.schema.media_columns or (binary is not None and not binary.is_checked)
    checked = rows is not None and (not is_lazy or opening.get("on_error") == "skip")
    origins, call = column_origins(data), call_text(read.__name__, path, options, data.schema.columns)
    if packing:
        others = _keywords({name: value for name, value in packing.items() if name != "pack"})
        call += f".pack({', '.join([str(packing['pack']), *others])})"
    return {
        "name": data.origin.name if isinstance(data, Dataset) else data.source.name,
        "format": kind,
        "rows": rows,
        "dialect": dict(described_by.description) if (described_by := table or binary) else {},
        "arrays": hdf5.list_arrays(data.origin.table.files[0]) if kind == "hdf5" else {},
        "columns": [one | origins.get(one["name"], {}) for one in describe_columns(data, table, media)],
        **describe_preparation(data),
        **described,
        **describe_tokens(data, row),
        **describe_label(data, table),
        "bad_row_count": bad if checked else None,
        "bad_rows": [row._asdict() for row in data.bad_rows[:_BAD_ROWS_LISTED]],
        "warnings": notes + [message for message in messages if not _SHOWN_ANYWAY.search(message)],
        "call": f"{call}.windows({', '.join(_keywords(windows))})" if windows else call,
    }


def call_text(reader: str, path: str | list[str], options: dict[str, Any], columns: Collection[str]) -> str:
    """Credentials are left out: those in a URL, and all of `storage_options`."""
    spelled = {
        name: _with_positions(value, columns) if columns and name in NAMING_COLUMNS else value
        for name, value in options.items()
    }
    return f"rf.{reader}({', '.join([_literal(path), *_keywords(spelled)])})"


def _keywords(options: Mapping[str, Any]) -> list[str]:
    return [
        f"{name}={'...' if name == 'storage_options' else _literal(one)}" for name, one in options.items()
    ]


def _with_positions(value: Any, columns: Collection[str]) -> Any:
    if isinstance(value, list):
        return [_with_positions(item, columns) for item in value]
    if isinstance(value, dict):
        return {key: _with_positions(item, columns) for key, item in value.items()}
    return int(value) if value not in columns and re.fullmatch(r"-?\d+", str(value)) else value


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return printable(json.dumps(redacted(value), ensure_ascii=False))
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_literal(key)}: {_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, Join):
        others = {"right_on": value.right_on != value.on and value.right_on, "prefix": value.prefix}
        options = {"on": value.on} | {name: one for name, one in others.items() if one} | value.options
        return call_text("Join", value.source, options, ())
    return repr(value)
