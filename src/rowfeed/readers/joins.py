"""`Join`, and the options `join=`, `derive=` and `where=` as what a table is asked for."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import DataError, WrongKind, listed, quoted
from rowfeed.schema.naming import ColumnNames, as_list
from rowfeed.schema.ops.expressions.expression import Expression
from rowfeed.schema.ops.lookup import Key, Lookup
from rowfeed.schema.ops.ops import JoinRequest, OpsRequest, derived_expression
from rowfeed.schema.schema import Schema
from rowfeed.schema.values import tidy
from rowfeed.storage.files import all_spelled
from rowfeed.storage.remote.urls import is_url, redacted
from rowfeed.table.prepared.joined import JoinedColumns, JoinedTable

_INHERITED = ("na_values", "on_error", "storage_options")
_BY_COLUMN = {"dates", "decimal", "thousands"}
_SHOW_A_FRAME = ("__arrow_c_stream__", "__arrow_c_array__", "iloc", "collect")


class Join:
    """A table whose columns are set beside each row that has its key, for a reader's `join=`.

    `source` is a path in any table format, a data frame or a `Dataset`, and has each key once. `right_on`
    names the keys there, if they differ from `on`. `prefix` goes before the names of its columns.
    `options` are its reader's, such as `features=`, `sep=` or `where=`.

    >>> rf.read_csv("sales.csv", join=rf.Join("weather.parquet", on=["city", "day"], prefix="weather_"))
    """

    def __init__(
        self,
        source: Any,
        on: str | Sequence[str],
        *,
        right_on: str | Sequence[str] | None = None,
        prefix: str = "",
        **options: Any,
    ) -> None:
        self.source, self.on, self.prefix, self.options = source, as_list(on), prefix, options
        self.right_on = self.on if right_on is None else as_list(right_on)
        if not self.on or not all(isinstance(name, str) for name in (*self.on, *self.right_on, prefix)):
            raise WrongKind("A Join takes the names of columns in on= and right_on=, and text in prefix=.")
        if len({*self.on}) != len(self.on) or len(self.on) != len(self.right_on):
            raise ValueError(
                f"on= and right_on= must pair the keys: [{listed(self.on)}], [{listed(self.right_on)}]."
            )
        if not (_names_files(source) or isinstance(source, Dataset | Stream) or is_frame(source)):
            raise WrongKind(
                f"A Join's source is a path, a data frame or a Dataset, not {type(source).__name__}."
            )
        if isinstance(source, Stream) or options.get("streaming"):
            raise ValueError(
                "A joined table is held in memory, and cannot be a stream. Leave streaming= out."
            )
        if foreign := [
            name for name in ("how", "label", "left_on", "like", "raw", "suffixes") if name in options
        ]:
            raise TypeError(
                f"A Join takes no {foreign[0]}=. It keeps every row, with gaps where none matches: "
                'to leave those out, pass where="column is not null".'
            )

    def __repr__(self) -> str:
        source = (
            quoted(redacted(os.fspath(self.source))) if _is_path(self.source) else type(self.source).__name__
        )
        return f"Join({source}, on=[{listed(self.on)}])"


def ops_request(options: Mapping[str, Any], like: Schema | None) -> OpsRequest:
    """Expressions are parsed before any joined table is opened."""
    where, derive = options.get("where"), options.get("derive") or {}
    if odd := [name for name in derive if not isinstance(name, str) or not tidy(name)]:
        raise WrongKind(f"derive= takes a name for each expression, not {quoted(odd[0])}.")
    derived = {tidy(name): derived_expression(tidy(name), text) for name, text in derive.items()}
    condition = None if where is None else Expression(where, "where=")
    inherited = _inherited(options, like)
    joins = [JoinRequest(join.on, _opened(join, inherited).lookup) for join in _joins(options.get("join"))]
    request = OpsRequest(joins, derived, condition)
    if like is None:
        return request
    dropped = as_list(options.get("drop"))
    used = [name for name in like.used_columns if name not in dropped]
    return request.after(like.preparation, used, like.without_label().used_columns)


def reopened(stored: Mapping[str, Any], keys: Sequence[Key]) -> Lookup:
    """A table that was too large to be saved with a schema."""
    join = Join(stored["path"], [key.name for key in keys], **stored["options"])
    return _opened(join, stored["inherited"]).lookup_on(keys)


def _joins(given: Any) -> list[Join]:
    if isinstance(given, Mapping):
        if any(isinstance(source, Join) for source in given.values()):
            raise WrongKind("join= takes a Join by itself or in a list, since that names its own keys.")
        return [Join(source, on) for on, source in given.items()]
    joins = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    if not all(isinstance(join, Join) for join in joins):
        raise WrongKind(
            'join= takes a dict of a key and its table, such as {"item_id": "items.csv"}, or rf.Join.'
        )
    return joins


def _inherited(options: Mapping[str, Any], like: Schema | None) -> dict[str, Any]:
    """The main table's options that bear on a joined one. Columns go by their names after the join."""
    inherited = {name: options[name] for name in _INHERITED if options.get(name) is not None}
    spellings = {name: options.get(name) for name in _BY_COLUMN}
    inherited |= {name: dict(given) for name, given in spellings.items() if isinstance(given, Mapping)}
    lists, spelled = (
        as_list(options.get("sequences")),
        [*as_list(options.get("categorical")), *as_list(options.get("label"))],
    )
    if like:
        inherited["na_values"] = [*as_list(inherited.get("na_values")), *like.na_values]
        lists, spelled = [one.name for one in like.sequences], [*like.categorical, *as_list(like.label)]
    return inherited | {"sequences": [*map(str, lists)], "as_spelled": [*map(str, spelled)]}


def _opened(join: Join, inherited: Mapping[str, Any]) -> JoinedTable:
    options = {**inherited, **join.options}
    chosen = {name: options.pop(name, None) for name in ("features", "drop", "categorical")}

    def own(names: Iterable[Any]) -> list[str]:
        return [str(name).removeprefix(join.prefix) for name in names if str(name).startswith(join.prefix)]

    lists, spelled = own(options.pop("sequences", ())), own(options.pop("as_spelled", ()))
    options |= {"sequences": lists} if lists else {}
    for name in (inherited.keys() & _BY_COLUMN) - join.options.keys():
        options[name] = {
            key: one for given, one in inherited[name].items() for key in own([given]) if not key.isdecimal()
        }
    try:
        # Naming the keys helps to find the header, and spares a pass over the other columns.
        data = _dataset(join.source, options | {"features": join.right_on, "raw": True}, join)
    except DataError as error:
        if "which features= names" not in error.problem:
            raise
        problem = error.problem.replace("which features= names", "which join= names")
        advice = "If the key has another name there, pass it as right_on= of an rf.Join."
        raise DataError(f"{problem}\n{advice}", path=error.path) from None
    columns = data.origin.table.column_names
    keys = [str(columns.resolve_one("join", name)) for name in join.right_on]
    given = {option: columns.resolve(option, names) for option, names in chosen.items()}
    names = columns.names if chosen["features"] is None else _with_parts(given["features"], columns)
    left_out = {*keys, *_with_parts(given["drop"], columns), *filter(partial(_parts, columns=columns), names)}
    joined = JoinedColumns(
        on=dict(zip(join.on, keys, strict=True)),
        names={join.prefix + name: name for name in names if name not in left_out},
        as_text=[*given["categorical"], *filter(None, map(columns.find, lists))],
        as_spelled=[*filter(None, map(columns.find, spelled))],
    )
    rows, skips = data.origin_rows.in_file_order(), options.get("on_error") == "skip"
    return JoinedTable(data.origin, rows, joined, skips, _stored(join, inherited))


def _parts(name: str, columns: ColumnNames) -> list[str]:
    """The columns within a list or an object."""
    is_nested = columns.types[name].stored == "object"
    return (
        [inner for inner in columns.names if inner.startswith((f"{name}[", f"{name}."))] if is_nested else []
    )


def _with_parts(names: Iterable[str], columns: ColumnNames) -> list[str]:
    return [one for name in names for one in (name, *_parts(name, columns))]


def _dataset(source: Any, options: dict[str, Any], join: Join) -> Dataset:
    if isinstance(source, Dataset):
        if unused := join.options.keys() - {"features", "drop", "categorical"}:
            raise ValueError(f"{min(unused)}= is for a table that is yet to be read, and this is a Dataset.")
        return source
    return opened(source, **options)


def opened(source: Any, **options: Any) -> Dataset:
    """Files in any format, or a frame."""
    # The readers take `join=` themselves.
    readers = import_module("rowfeed")
    if _names_files(source):
        data: Dataset = readers.read(source, **options)
    else:
        data = readers.from_frame(
            source, **{name: one for name, one in options.items() if name != "storage_options"}
        )
    return data


def is_frame(given: Any) -> bool:
    return isinstance(given, dict) or any(hasattr(given, name) for name in _SHOW_A_FRAME)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _names_files(source: Any) -> bool:
    return _is_path(source) or (isinstance(source, list | tuple) and all(map(_is_path, source)))


def _stored(join: Join, inherited: Mapping[str, Any]) -> Any:
    """None for what has no path, or options that JSON cannot hold. Credentials are left out."""
    own = {**join.options, "right_on": join.right_on, "prefix": join.prefix}
    options = {
        key: {name: one for name, one in given.items() if name != "storage_options"}
        for key, given in (("options", own), ("inherited", inherited))
    }
    if not _names_files(join.source):
        return None
    with suppress(TypeError):
        paths = all_spelled(join.source)
        paths = [redacted(path) if is_url(path) else os.path.abspath(path) for path in paths]
        return json.loads(json.dumps({"path": paths, **options}))
    return None
