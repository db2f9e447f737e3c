"""Tables that list pictures or clips, and are read as if those paths were plain text."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from rowfeed.errors import DataError, quoted

_SETTLING = {"image", "audio", "features", "drop", "raw", "format", "text", "categorical", "compat"}


def note_of_files(data: Any, flags: Mapping[str, Any]) -> str | None:
    """For data that has been opened."""
    from rowfeed.cli.report.sampling import rows_at_hand

    if flags.keys() & _SETTLING or data.schema.media_columns or not data.schema.columns:
        return None
    rows = rows_at_hand(data)
    return _advice(rows.records([0])) if rows else None


def with_note_of_files(error: DataError, path: Any, flags: Mapping[str, Any]) -> DataError:
    """For a table that failed to open, as one of nothing but paths and labels does."""
    from rowfeed.cli.reader_flags import reader_call
    from rowfeed.readers.any_format import FORMAT_OPTIONS, first_records

    with suppress(ValueError, OSError):
        is_table = reader_call(path, dict(flags))[0].__name__.removeprefix("read_") in FORMAT_OPTIONS
        if is_table and not flags.keys() & _SETTLING:
            first = path[0] if isinstance(path, list) else path
            if advice := _advice(first_records(first, flags, (), [*FORMAT_OPTIONS])[:1]):
                error.add_note(f"Also, {advice}")
    return error


def _advice(records: Sequence[Mapping[str, Any]]) -> str | None:
    from rowfeed.formats.media.kinds import CLIPS, IMAGES

    for name, value in (cell for record in records for cell in record.items()):
        for kind in (IMAGES, CLIPS) if isinstance(value, str) else ():
            if kind.has(value.strip()):
                return (
                    f"the column {quoted(name)} names {kind.noun}s. To read them beside the other columns, "
                    f"pass --{kind.option} with its name. To read them alone, pass "
                    f"--format {kind.reader.removeprefix('read_')}."
                )
    return None
