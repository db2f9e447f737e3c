"""`read_tokens`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, Literal, Unpack, overload

import numpy as np

from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import DataError, WrongKind, listed, printable, quoted, warn, whole_number
from rowfeed.formats.tokens.opening import SUFFIXES, open_tokens
from rowfeed.formats.tokens.table import COLUMN
from rowfeed.readers.any_format import FORMAT_OPTIONS, first_records, format_of_records
from rowfeed.readers.old_rules import takes_compat
from rowfeed.readers.opening import on_error_of, table_request
from rowfeed.readers.options import DocumentOptions, check_names, like_schema
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.tokens import Tokens
from rowfeed.schema.records import value_at
from rowfeed.schema.schema import Schema
from rowfeed.storage.files import Options, Paths, all_spelled, is_folder, is_pipe, walk
from rowfeed.storage.remote.urls import redacted
from rowfeed.storage.unpacking import plain_suffix
from rowfeed.table.source import TableSource

_MASK = "attention_mask"
_OF_THE_LOSS = ("labels", "completion_mask", "assistant_masks", "loss_mask")
_BESIDE_IDS = (_MASK, "token_type_ids", "position_ids", "special_tokens_mask", *_OF_THE_LOSS)
_OF_TABLES = ("column", "where", "join", "derive", *FORMAT_OPTIONS["jsonl"])


class TokenOptions(DocumentOptions, total=False):
    """`docs/reference.md` has the meanings."""

    eos: int | None
    column: str | None
    vocab_size: int | None
    pad_id: int | None


@overload
def read_tokens(  # type: ignore[overload-overlap]
    path: Paths, *, dtype: object = None, streaming: Literal[False] = False, **options: Unpack[TokenOptions]
) -> Dataset: ...
@overload
def read_tokens(
    path: Paths, *, dtype: object = None, streaming: bool, **options: Unpack[TokenOptions]
) -> Stream: ...
@checked
@takes_compat
def read_tokens(
    path: Paths, *, dtype: Any = None, streaming: bool = False, **options: Unpack[TokenOptions]
) -> Any:
    """Open text that is already token ids, with a document in each row. `.pack(n)` makes blocks of them.

    It reads flat binary files of the type `dtype`, NPY, Megatron's `.bin` with its `.idx`, and a `column` of
    id lists in Parquet, Arrow or JSON. A flat file is one document, unless `eos` is the id that ends each.

    >>> blocks = rf.read_tokens("train.bin", dtype="uint16", eos=50256).pack(1024)
    """
    check_names(read_tokens, options, TokenOptions)
    paths, tokens, dtype = all_spelled(path), _feature(options), _dtype(dtype)
    if kind := _table_format(paths[0], options.get("storage_options"), bool(options.get("column"))):
        if dtype is not None:
            raise ValueError("dtype= is for binary files, and this is a table of lists. Leave it out.")
        return _read_column(paths, kind, tokens, streaming, options)
    _check_binary_options(streaming, options)
    table = open_tokens(paths, dtype, tokens.vocab_size, options.get("storage_options"))
    if table.is_flat and tokens.end_id is not None:
        table = table.ended_by(tokens.end_id)
    decoder = Decoder(Schema(features=[replace(tokens, name=COLUMN, mask=None)]), {COLUMN: 0})
    return Dataset(TableSource(table, decoder, table.fingerprint), transform=options.get("transform"))


def _feature(options: TokenOptions) -> Tokens:
    like = like_schema(options.get("like"))
    if not (tokens := like.feature(Tokens) if like else Tokens(COLUMN)):
        raise ValueError("like= must be a data set of read_tokens, or its schema.")
    least = {"eos": 0, "pad_id": 0, "vocab_size": 1, "max_length": 1, "pad_to": 1}
    numbers: dict[str, Any] = {
        "end_id" if name == "eos" else name: whole_number(name, value, least[name])
        for name, value in options.items()
        if name in least and value is not None
    }
    tokens = replace(tokens, **numbers)
    for name, value in (("eos", tokens.end_id), ("pad_id", tokens.pad_id)):
        if value is not None and value >= tokens.id_limit:
            raise ValueError(f"{name}={value} is no token's id: those go up to {tokens.id_limit - 1:,}.")
    return tokens


def _dtype(given: Any) -> np.dtype[Any] | None:
    """As NumPy or torch names it. Files are little-endian unless it says otherwise."""
    if given is None:
        return None
    try:
        dtype = np.dtype(str(given).removeprefix("torch.") if type(given).__module__ == "torch" else given)
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if dtype is None or dtype.kind not in "iu":
        raise WrongKind(f'dtype= must be a type of whole numbers, such as "uint16", not {quoted(given)}.')
    return dtype.newbyteorder("<") if dtype.byteorder == "=" else dtype


def _table_format(path: str, storage_options: Options, names_a_column: bool) -> str | None:
    """None for binary files, beside which a folder often has a JSON file that describes them."""
    if path == "-":
        return "jsonl"
    try:
        names = walk(path, storage_options) if is_folder(path, storage_options) else [path]
        if not names_a_column and any(plain_suffix(redacted(name)) in SUFFIXES for name in names):
            return None
        return format_of_records(path, storage_options)
    except FileNotFoundError:  # it may be a prefix
        return None


def _check_binary_options(streaming: bool, options: TokenOptions) -> None:
    if given := [name for name in _OF_TABLES if options.get(name)]:
        raise ValueError(f"{given[0]}= is for Parquet, Arrow and JSON. A binary file holds nothing but ids.")
    if streaming:
        raise ValueError(
            "streaming=True spares a table its scan, and binary token files are read in place without one. "
            "Leave it out. To spare the search for eos= too, pass that to pack() instead."
        )
    if on_error_of(options).skips:
        raise ValueError(
            'on_error="skip" is for Parquet, Arrow and JSON. In a binary file, a wrong id shows that dtype= '
            "or vocab_size= is wrong, or that the file is damaged. Leave it out."
        )


def _read_column(paths: list[str], kind: str, tokens: Tokens, streaming: bool, options: TokenOptions) -> Any:
    if kind != "jsonl" and (given := [name for name in FORMAT_OPTIONS["jsonl"] if options.get(name)]):
        raise ValueError(f"{given[0]}= is for JSON, and this is {kind.title()}.")
    column, mask = options.get("column"), None
    if not is_pipe(paths[0]):
        records, name = first_records(paths, options, [column or tokens.name]), redacted(paths[0])
        column = _checked_column(column, records, name) if column else _found_column(tokens, records, name)
        mask = _mask_of(column, records)
    schema = Schema(features=[replace(tokens, name=column or tokens.name, mask=mask)])
    shared = {name: value for name, value in options.items() if name not in ("max_length", "pad_to")}
    read = getattr(import_module("rowfeed.readers.records"), f"{kind}_rows")  # which imports pyarrow
    request = table_request(shared | {"like": schema}, None)
    return read(paths if paths[1:] else paths[0], request, shared, streaming, None)


def _holds_lists(name: str, records: Sequence[Mapping[str, Any]], *types: type) -> bool:
    """Whether most of the items in the column's lists are of these types. The rest make bad rows."""
    lists = [value for one in records if isinstance(value := value_at(one, name), list)]
    fits = [type(item) in types for value in lists for item in value[:4]]
    return bool(lists) and 2 * sum(fits) >= len(fits)


def _checked_column(column: str, records: Sequence[Mapping[str, Any]], path: str) -> str:
    if _holds_lists(column, records, int, float):
        return column
    found = next((value for one in records if (value := value_at(one, column)) is not None), None)
    if found is None:
        keys = dict.fromkeys(key for one in records for key in one)
        raise DataError(f"the first rows have no {quoted(column)}, only {listed(keys)}.", path=path)
    advice = " For text, pass text= and tokenizer= to the format's own reader." * isinstance(found, str)
    shown = quoted(found if isinstance(found, str) else str(found))
    raise DataError(f"expected lists of token ids, found {shown}.{advice}", path=path, column=column)


def _found_column(tokens: Tokens, records: Sequence[Mapping[str, Any]], path: str) -> str:
    """That of `like=`, `input_ids`, or the only one that could hold ids."""
    keys = dict.fromkeys(key for one in records for key in one)
    names = [name for name in (tokens.name, COLUMN) if name in keys][:1] or [
        name for name in keys if not name.endswith(_BESIDE_IDS) and _holds_lists(name, records, int)
    ]
    if not names:
        raise DataError(
            f"none of the columns {listed(keys)} holds lists of token ids.\nPass column= if they lie deeper, "
            'as in "encoded.ids". For text, pass text= and tokenizer= to the format\'s own reader.',
            path=path,
        )
    if names[1:]:
        raise DataError(f"{listed(names)} could each be the token ids. Pass column= to choose.", path=path)
    _warn_of_labels(column := _checked_column(names[0], records, path), records, path)
    return column


def _mask_of(column: str, records: Sequence[Mapping[str, Any]]) -> str | None:
    """It is named as transformers names it: `chosen_attention_mask` goes with `chosen_input_ids`."""
    mask = column.removesuffix(COLUMN) + _MASK if column.endswith(COLUMN) else _MASK
    pairs = [(value_at(one, column), value_at(one, mask)) for one in records]
    fit = [isinstance(ids, list) and isinstance(own, list) and len(ids) == len(own) for ids, own in pairs]
    is_its_own = column.endswith(COLUMN) or (column not in _BESIDE_IDS and 2 * sum(fit) > len(fit))
    return mask if is_its_own and _holds_lists(mask, records, int, float, bool) else None


def _warn_of_labels(column: str, records: Sequence[Mapping[str, Any]], path: str) -> None:
    """Labels that repeat the ids say nothing more."""
    for name in _OF_THE_LOSS:
        if any(one.get(name) not in (None, one.get(column)) for one in records):
            warn(
                f"{printable(path)}: {quoted(name)} is not read, so every token of {quoted(column)} will be "
                "learnt. To learn only the answers of chats, read their text with read_chat. Pass "
                f"column={quoted(column, None)} if the ids alone are meant."
            )
            return
