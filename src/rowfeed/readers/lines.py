"""`read_csv` and `read_text`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack, overload

from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import check_choice, listed, quoted
from rowfeed.formats.csv import format as csv
from rowfeed.formats.csv.choices import CsvChoices
from rowfeed.formats.csv.dialect import ALIGNED
from rowfeed.formats.csv.notes import head_with_table
from rowfeed.formats.lines import text
from rowfeed.readers.old_rules import takes_compat
from rowfeed.readers.opening import line_reading, read_lines, table_request
from rowfeed.readers.options import CsvOptions, TextOptions, check_names, like_schema
from rowfeed.schema.infer.options import na_values_of, named_columns, textual_columns
from rowfeed.schema.naming import as_list
from rowfeed.schema.values import tidy
from rowfeed.storage.files import Paths, repeatable
from rowfeed.table.prepared.opening import TableRequest

_SEPARATOR_NAMES = {
    r"\t": "\t",
    "tab": "\t",
    r"\s+": ALIGNED,
    "whitespace": ALIGNED,
    "space": ALIGNED,
    r"\|": "|",
}


@overload
def read_csv(
    path: Paths, *, streaming: Literal[False] = False, pack: None = None, **options: Unpack[CsvOptions]
) -> Dataset: ...
@overload
def read_csv(
    path: Paths, *, streaming: bool = False, pack: int | None = None, **options: Unpack[CsvOptions]
) -> Stream: ...
@checked
@takes_compat
def read_csv(
    path: Paths, *, streaming: bool = False, pack: int | None = None, **options: Unpack[CsvOptions]
) -> Any:
    """Open delimited text: a file, glob, folder or URL, or a list of them.

    The dialect, header and column types are found from the file, and every row is checked in one scan,
    which is cached. `streaming=True` gives a `Stream` instead, without a scan. Read validation and test
    files with `like=train`, so that they get the training data's statistics and codes.

    >>> train = rf.read_csv("train.csv", label="price", standardize=True)
    >>> test = rf.read_csv("test.csv", like=train)
    """
    check_names(read_csv, options, CsvOptions)
    path = repeatable(path)
    return csv_rows(path, table_request(options, pack, path), options, streaming, pack)


def csv_rows(
    path: Paths, request: TableRequest, options: CsvOptions, streaming: bool, pack: int | None
) -> Any:
    choices = _csv_choices(options, request)
    reading = line_reading(partial(csv.detect_csv, choices=choices), csv.SUFFIXES, options, request)
    reading = replace(reading, lengthen=partial(head_with_table, choices=choices))
    return read_lines(path, reading, options, streaming, pack)


@overload
def read_text(
    path: Paths, *, streaming: Literal[False] = False, pack: None = None, **options: Unpack[TextOptions]
) -> Dataset: ...
@overload
def read_text(
    path: Paths, *, streaming: bool = False, pack: int | None = None, **options: Unpack[TextOptions]
) -> Stream: ...
@checked
@takes_compat
def read_text(
    path: Paths, *, streaming: bool = False, pack: int | None = None, **options: Unpack[TextOptions]
) -> Any:
    """Open text with one example a line: `text<TAB>label` with `label=-1`, `label<TAB>text` with `label=0`.

    Without a label a line is all text, and `pack=N` makes next-token blocks of it for a language model.

    >>> train = rf.read_text("titles.txt", label=-1, max_length=64)
    >>> x, y = train[0]  # x["input_ids"], x["attention_mask"]
    """
    check_names(read_text, options, TextOptions)
    given: Any = options.get("label")
    if given is not None and str(given) not in ("-1", "0", "1"):
        raise ValueError(
            f"label= must be -1 for the end of a line or 0 for its start, not {quoted(given)}. "
            'For a file with a header or more columns, use read_csv(..., text="column").'
        )
    label, like = None if given is None else -abs(int(given)), like_schema(options.get("like"))
    detect = partial(text.detect_text, label=label, skip_rows=options.get("skip_rows", 0), like=like)
    columns: Any = {**options, "text": "text", "label": None if label is None or like else "label"}
    request = table_request(options | {"label": None} if options.get("raw") else columns, pack)
    reading = replace(line_reading(detect, text.SUFFIXES, options, request), has_partitions=False)
    return read_lines(path, reading, options, streaming, pack)


def _is_mark(given: object) -> bool:
    return (
        isinstance(given, str)
        and len(given) == 1
        and given.isascii()
        and given.isprintable()
        and given != " "
    )


def _csv_choices(options: CsvOptions, request: TableRequest) -> CsvChoices:
    sep, header, names = options.get("sep"), options.get("header", "auto"), options.get("names")
    if not isinstance(header, bool) and header != "auto":
        raise ValueError(
            f'header= must be "auto", True or False, not {quoted(header)}. For rows above the header, '
            "pass skip_rows=."
        )
    if sep is not None:
        if not isinstance(sep, str) or not sep or set(sep) & set("\r\n"):
            raise ValueError(f'sep= must be the text between two fields, such as ";", not {quoted(sep)}.')
        sep = _SEPARATOR_NAMES.get(sep) or sep.strip(" ") or ALIGNED
    quote = (options["quote"] or "") if "quote" in options else None
    if quote and not (_is_mark(quote) and quote not in (sep or "")):
        raise ValueError(
            f"quote= must be None or one ASCII character that is not in sep=, not {quoted(quote)}."
        )
    escape, quote_mark = options.get("escape"), '"' if quote is None else quote
    if escape is not None and not (_is_mark(escape) and escape not in (sep or "")):
        raise ValueError(
            f"escape= must be None or one ASCII character that is not in sep=, not {quoted(escape)}."
        )
    # A row without a label is of no use.
    empty_rows = options.get("empty_rows") or (None if options.get("label") is None else "skip")
    # A dict is about single columns, and leaves the file's own marks to be found.
    given = options.get("decimal"), options.get("thousands")
    decimal, thousands = (None if isinstance(mark, Mapping) else mark for mark in given)
    check_choice("decimal", decimal, (None, ".", ","))
    check_choice("thousands", thousands, (None, "", ",", ".", " ", "'", "_"))
    if thousands and thousands == decimal:
        raise ValueError("decimal= and thousands= must differ.")
    if names is not None:
        names = tuple(tidy(str(name)) for name in as_list(names))
        if len(set(names)) < len(names) or not names:
            raise ValueError(
                f"names= must give each column a name of its own, not {listed(names) or 'none'}."
            )
    of_chats = request.chats.names if request.chats else ()
    mentioned = [*named_columns(request.choices), *request.ops.names, *of_chats]
    return CsvChoices(
        sep=sep,
        quote=quote,
        escape=escape if escape and escape != quote_mark else "",  # a doubled quote is always read as one
        decimal=decimal,
        thousands=thousands,
        header=header,
        names=names,
        skip_rows=options.get("skip_rows", 0),
        ragged=bool(options.get("ragged")),
        empty_rows=empty_rows,
        check_totals=options.get("check_totals", True),
        mentioned=tuple(column for column in mentioned if isinstance(column, str)),
        textual=(*map(str, textual_columns(request.choices)), *of_chats),
        na_values=na_values_of(options),
        like=like_schema(options.get("like")),
    )
