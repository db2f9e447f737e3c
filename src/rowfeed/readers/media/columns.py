"""Which columns of a container are the pictures or clips, the label, and other inputs."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.errors import DataError, listed, printable, quoted, warn
from rowfeed.formats.media.kinds import IMAGES, MediaKind
from rowfeed.formats.media.listing import PANDAS_INDEX, PLACES
from rowfeed.formats.tar.names import format_of
from rowfeed.readers.joins import ops_request
from rowfeed.readers.options import like_schema
from rowfeed.schema.features.label_lists import LabelLists
from rowfeed.schema.features.target import Target
from rowfeed.schema.infer.options import named_columns
from rowfeed.schema.naming import ColumnNames, as_list, loosely
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.schema import Schema

_USUAL_LABELS = ("label", "cls")
_WORDS_OF_A_SENTENCE = 4


class FoundTable(NamedTuple):
    """`columns` are each "image", "audio", "bytes", "classes" or "", and `media` may be the one to read.

    `own_label` is the one that its layout has, and `own_classes` are that label's folders.
    """

    name: str
    columns: Mapping[str, str]
    media: Sequence[str]
    first_values: Callable[[str], list[Any]]
    read: Callable[[Mapping[str, Any], bool], Dataset | Stream]
    own_label: str | None = None
    own_classes: Sequence[str | bool] = ()
    is_of_files: bool = False  # whether it is a folder or a list
    suffixes: Sequence[str] = ()  # of the members of shards, each of which may be named as a column

    def find(self, column: Any) -> str | None:
        """The column that has, or holds, the one of this name."""
        if not isinstance(column, str):
            return None
        names = ColumnNames(dict.fromkeys(self.columns, ColumnType()), self.name)
        field = column.removeprefix("json.") if self.suffixes else column
        forms = (column, field, PLACES.sub("", field), field.partition(".")[0])
        return next(filter(None, map(names.find, forms)), None)


def columns_asked(options: Mapping[str, Any]) -> set[str]:
    """Those of the container that the options mention."""
    ops = ops_request({name: options.get(name) for name in ("where", "derive")}, None)
    return {*map(str, named_columns(options)), *ops.names} - {*ops.derived}


def with_columns(kind: MediaKind, table: FoundTable, options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, as a table reader takes them."""
    if options.get("raw"):
        return {name: given for name, given in options.items() if name != "labels"}
    _check_options(options)
    media, like = media_column(kind, table, options), like_schema(options.get("like"))
    others = [one for one in as_list(options.get("features")) if not _is_same(one, media)]
    chosen = {**options, kind.option: media}
    if like:
        return chosen | {"features": others or None} | _label_like(table, like, options)
    if not as_list(label := options.get("label")):
        label = _implied_label(table, media, options)
    taken = [*as_list(label), *as_list(options.get("sample_weight"))]
    typed = [one for option in ("numeric", "categorical", "dates") for one in as_list(options.get(option))]
    return chosen | {"label": label, "features": [*others, *(one for one in typed if one not in taken)]}


def media_column(kind: MediaKind, table: FoundTable, options: Mapping[str, Any]) -> Any:
    if options.get(kind.option) is not None:
        return options[kind.option]
    named, like = as_list(options.get("features")), like_schema(options.get("like"))
    if table.is_of_files:
        return table.media[0]
    if named:
        return next((one for one in named if table.find(one) in table.media), named[0])
    known = like and getattr(like, kind.option).name
    derived = dict(like.preparation.derived) if like else {}
    is_own = table.find(known) in table.media or (table.find(known) and not table.media)
    if is_own or known in derived or (known and format_of(known) in table.suffixes):
        return known
    mask = like.mask.name if like and like.mask else None
    taken = {table.find(one) for one in (mask, *named_columns(options))}
    free = [name for name in table.media if name not in taken]
    if len(free) == 1 or (free and not table.columns[free[0]]):
        return free[0]
    if table.suffixes and kind.option in free:  # 0.jpg beside 0.seg.png
        return kind.option
    if [*table.columns.values()] == [""]:  # a list of ids
        return next(iter(table.columns))
    if free:
        as_mask = ", and any masks as mask=" * (kind == IMAGES)
        raise DataError(
            f"each of the columns {listed(free)} may hold the {kind.noun}s. Pass one as features={as_mask}.",
            path=table.name,
        )
    raise DataError(
        f"none of the columns {listed(table.columns)} holds {kind.noun}s, or starts with the name of an "
        f"{kind.option} file. Pass the column of files, paths or ids as features=.",
        path=table.name,
    )


def _check_options(options: Mapping[str, Any]) -> None:
    """Those that are passed on under another name, or would pass in silence."""
    for option in ("features", "numeric", "categorical"):
        for column in as_list(options.get(option)):
            if not isinstance(column, str | Integral):
                raise TypeError(f"{option}= takes names or positions of columns, not {quoted(column)}.")
    has_text = any(options.get(option) is not None for option in ("text", "text_target", "like"))
    if options.get("tokenizer") is not None and not has_text:
        raise ValueError("tokenizer= needs a column of text. Pass text_target= or text= too.")


def _is_same(column: Any, other: Any) -> bool:
    return bool(loosely(str(column)) == loosely(str(other)))


def _implied_label(table: FoundTable, media: Any, options: Mapping[str, Any]) -> str | None:
    if options.get("mask") is not None or options.get("text_target") is not None:
        return None
    names = [*table.columns]
    mentioned = [media, *named_columns({**options, "numeric": None, "categorical": None})]
    typed = [*as_list(options.get("numeric")), *as_list(options.get("categorical"))]
    taken = {names[int(one)] if _is_among(one, names) else table.find(one) for one in mentioned}
    if table.own_label and table.own_label not in taken:
        return table.own_label
    taken |= {*map(table.find, typed), *PANDAS_INDEX, "__key__", "__url__"}
    others = [name for name in names if name not in taken and table.columns[name] in ("", "classes")]
    others = [name for name in others if name not in table.media]
    if len(classes := [name for name in others if table.columns[name] == "classes"]) == 1:
        return classes[0]
    shown = printable(table.name)
    if len(others) == 1 and _are_sentences(table.first_values(others[0])):
        warn(
            f"{shown} is read without labels. To use {quoted(others[0])}, pass it as text_target= or text=, "
            "or as label= if it holds classes."
        )
    elif len(others) == 1:
        return others[0]
    elif others:
        warn(f"{shown} is read without labels. Pass one of {listed(others)} as label=.")
    return None


def _is_among(position: Any, names: Sequence[str]) -> bool:
    return isinstance(position, int) and -len(names) <= position < len(names)


def _are_sentences(values: Sequence[Any]) -> bool:
    texts = [value for value in values if isinstance(value, str)]
    are_long = sum(len(text.split()) for text in texts) >= _WORDS_OF_A_SENTENCE * len(texts)
    return bool(texts) and (are_long or len({*texts}) == len(texts) > 16) and 2 * len({*texts}) > len(texts)


def _label_like(table: FoundTable, like: Schema, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that find the label of `like`, which another container may name and number otherwise."""
    if not (target := like.target):
        return {}
    label, added = options.get("label"), [*dict(like.preparation.derived)]
    added += [name for lookup in like.preparation.lookups for name in lookup.columns]
    if label is None and (target.names[0] in added or table.find(target.names[0])):
        column = None if target.names[0] in added else table.find(target.names[0])
    else:
        label = _same_label(table, target) if label is None else label
        column = table.find(label)
    is_one_class = target.task == "classification" and not isinstance(target, LabelLists)
    if not (column and is_one_class) or column in as_list(options.get("drop")) or options.get("label_map"):
        return {"label": label}
    return {"label": label, "label_map": _renumbering(table, column, target)}


def _same_label(table: FoundTable, target: Target) -> str | None:
    """The one column that can be the label, where none has its name."""
    is_usual = target.names[0] in _USUAL_LABELS
    if table.own_label and (
        target.task == "classification" or is_usual or (table.is_of_files and not table.own_classes)
    ):
        return table.own_label
    classes = [name for name, kind in table.columns.items() if kind == "classes"]
    usual = [name for name in map(table.find, _USUAL_LABELS) if name] * is_usual
    found = usual or classes * (target.task == "classification")
    if len(found) > 1:
        warn(f"{printable(table.name)} is read without labels. Pass one of {listed(found)} as label=.")
    return found[0] if len(found) == 1 else None


def _renumbering(table: FoundTable, column: str, target: Target) -> dict[Any, Any] | None:
    """A `label_map` where one side has the classes' names, and the other only their numbers."""
    known, shown = [*map(str, target.classes)], printable(table.name)
    numbers = [*map(str, range(len(known)))]
    if table.own_classes:
        folders = [*map(str, table.own_classes)]
        if known != numbers or len(folders) != len(known) or any(map(str.isdigit, folders)):
            return None
        pairs: dict[Any, Any] = {name: number for number, name in enumerate(folders)}
    else:
        if table.columns[column] == "classes" or target.class_values or target.label_map:
            return None
        values = {str(value).strip() for value in table.first_values(column) if value is not None}
        if not values or not values <= {*numbers} or known == numbers:
            return None
        if any(map(str.isdigit, known)):
            if {*known} == {*numbers}:
                warn(
                    f"{shown}: the numbers in {quoted(column)} are read as the names of the classes, which "
                    f"like= has in the order {listed(known)}. If they are places in that order, pass "
                    "label_map=dict(enumerate(train.schema.classes))."
                )
            return None
        pairs = dict(enumerate(known))
    start = ", ".join(f"{old!r}: {new!r}" for old, new in [*pairs.items()][:3]) + ", ..." * (len(pairs) > 3)
    warn(
        f"{shown}: one of {quoted(column)} and like= has the names of the classes, and the other only their "
        f"numbers, so they are matched in order. Pass label_map={{{printable(start)}}} to say so, or to "
        "match them otherwise."
    )
    return pairs
