"""Nested values as flat columns: `user.age` for an object's field, `scores[0]` for a place in a list."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, groupby, product
from math import prod
from typing import Any, NamedTuple, cast

from rowfeed.errors import DataError, counted
from rowfeed.schema.features.label_lists import WholeLists, whole_lists
from rowfeed.schema.features.tokens import Tokens
from rowfeed.schema.infer.media.options import media_columns
from rowfeed.schema.infer.options import named_columns
from rowfeed.schema.naming import ColumnNames, as_list, loosely
from rowfeed.schema.ops.cells import ColumnType, StoredType
from rowfeed.schema.schema import Schema

MOST_LIST_VALUES = 1 << 16
_STRAY_SHARE = 0.05
_PLACE = re.compile(r"(.+?)((?:\[\d{1,5}\])+)")
_MAY_BE_TAGS = re.compile(r"differ in length|lists of text|list<\w+: (large_)?string>")  # in `Leaf.unusable`
_AS_TAGS = '.\nPass task="multilabel" if the lists name the classes that apply'


@dataclass(frozen=True)
class Leaf:
    """What `keys` lead to: one value, or lists of numbers nested to the lengths in `shape`.

    Where `stored` is None the cells decide the type. `unusable` says why it cannot be a feature.
    """

    keys: tuple[str, ...]
    stored: StoredType | None = None
    shape: tuple[int, ...] = ()
    unusable: str = ""
    depth: int = 0  # of lists of numbers, whether or not they have one shape
    place: int | None = None  # the one value to take from lists that differ in length
    classes: tuple[str, ...] = ()  # that its numbers stand for
    has_strays: bool = field(default=False, repr=False)  # a few lists that are not of the usual length
    dtype: str = field(default="", repr=False)  # as in `ColumnType`, or of the numbers in its lists
    has_bytes: bool = field(default=False, repr=False)  # which may be whole files
    path_keys: tuple[str, ...] = field(default=(), repr=False)  # of those files' paths, beside them
    not_media: str = field(default="", repr=False)  # what to say if it is named as pictures or clips
    is_absent: bool = field(default=False, repr=False)  # as in `ColumnType`

    @property
    def is_media(self) -> bool:
        """Whether it is read as pictures or clips."""
        return self.has_bytes and self.stored == "object"

    @property
    def path(self) -> str:
        return ".".join(self.keys)

    @property
    def name(self) -> str:
        if self.is_media and self.path_keys:
            return ".".join(self.keys[:-1])
        return self.path if self.place is None else f"{self.path}[{self.place}]"

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def column_type(self) -> ColumnType:
        dtype = "" if self.depth else self.dtype
        return ColumnType(self.stored, self.classes, self.unusable, dtype=dtype, is_absent=self.is_absent)

    @property
    def column_names(self) -> list[str]:
        name = self.name
        return [name + "".join(f"[{i}]" for i in place) for place in product(*map(range, self.shape))]


def list_leaf(keys: tuple[str, ...], lengths: Sequence[Mapping[int, int]]) -> Leaf:
    """For lists of numbers, given how many there are of each length at each depth.

    An empty list is a gap. A few lists of another length are bad cells, as a few words among numbers are.
    """
    shape, leaf = [], Leaf(keys, depth=len(lengths), has_strays=len({*lengths[0]} - {0}) > 1)
    for counts in lengths:
        filled = Counter({length: count for length, count in sorted(counts.items()) if length})
        if not filled:
            return replace(leaf, unusable="its lists are empty")
        ((usual, count),) = filled.most_common(1)
        if count < (1 - _STRAY_SHARE) * filled.total():
            return replace(leaf, unusable=f"its lists differ in length, from {min(filled)} to {max(filled)}")
        shape.append(usual)
    if prod(shape) > MOST_LIST_VALUES:
        return replace(leaf, unusable=f"its lists hold more than {MOST_LIST_VALUES:,} values")
    return replace(leaf, stored="number", shape=tuple(shape))


def misfit(length: int, wanted: int) -> str:
    """What stands in each cell of a list of the wrong length, and so is refused as a word among numbers."""
    return f"a list of {counted(length, 'value')}, not {wanted:,}"


class RequestedColumns(NamedTuple):
    """The columns that the options name, and all those of the data given as `like=`."""

    named: tuple[str, ...] = ()
    trained: tuple[str, ...] = ()
    label: str = ""  # if there is just one
    whole: WholeLists = "none"
    as_stored: tuple[str, ...] = ()  # numbers stay so, -1 too, though the file names classes for them
    sequences: tuple[str, ...] = ()
    raw: bool = False  # then each list or object at the top is a column too
    chats: tuple[str, ...] = ()  # the names of those that may hold a chat
    media: tuple[Any, ...] = ()  # the names or positions of those of pictures and clips
    used: tuple[str, ...] = ()  # the loose names that any option gives, or that `like=` reads

    @classmethod
    def of(cls, options: Mapping[str, Any], like: Schema | None) -> "RequestedColumns":
        keys = ("label", "features", "numeric", "sequences")
        given = [name for key in keys for name in as_list(options.get(key))]
        own = cls(tuple(name for name in given if isinstance(name, str)), like.columns if like else ())
        as_stored = _trained_as_stored(like) if like else map(str, as_list(options.get("numeric")))
        sequences = [one.name for one in like.sequences] if like else as_list(options.get("sequences"))
        sequences = tokens.columns if like and (tokens := like.feature(Tokens)) else sequences
        used = [*named_columns(cast(Any, {**options, "drop": None})), *(like.used_columns if like else ())]
        own = own._replace(
            as_stored=tuple(as_stored),
            sequences=tuple(loosely(str(one)) for one in sequences),
            media=(*media_columns(options), *(like.media_columns if like else ())),
            used=tuple(loosely(str(one)) for one in used),
        )
        if len(labels := as_list(like.label if like else options.get("label"))) != 1:
            return own
        return own._replace(label=str(labels[0]), whole=whole_lists(options, like.target if like else None))

    def uses(self, keys: tuple[str, ...]) -> bool:
        return loosely(".".join(keys)) in (*self.used, *map(loosely, self.named))

    def names_media(self, keys: tuple[str, ...]) -> bool:
        return loosely(".".join(keys)) in (loosely(str(one)) for one in self.media)

    def leaves_for(self, names: Iterable[str]) -> list[Leaf]:
        """For trained columns that no row has. `adapted` gives their lists a shape."""
        leaves = {}
        for name in names:
            path, places = found.groups() if (found := _PLACE.fullmatch(name)) else (name, "")
            depth = places.count("[") or loosely(path) in self.sequences
            leaves[path] = Leaf(tuple(path.split(".")), depth=int(depth), is_absent=True)
        return list(leaves.values())

    def adapted(self, leaves: Iterable[Leaf]) -> Iterator[Leaf]:
        """Lists get the lengths that they had in training. Of uneven lists, named places become columns."""
        trained, named = _places(self.trained), _places((*self.named, *self.trained))
        for leaf in leaves:
            if (leaf.unusable or leaf.depth) and loosely(leaf.path) in self.sequences:
                yield Leaf(leaf.keys, "list", dtype=leaf.dtype, is_absent=leaf.is_absent)
                continue
            if leaf.path == self.label and self._is_read_whole(leaf):
                yield Leaf(leaf.keys, "text")
                continue
            if leaf.path == self.label and not self.trained and _MAY_BE_TAGS.search(leaf.unusable):
                leaf = replace(leaf, unusable=leaf.unusable + _AS_TAGS)
            if leaf.classes and leaf.path in self.as_stored:
                leaf = replace(leaf, classes=())
            last = max(trained.get(leaf.path, [()]))
            if leaf.depth and leaf.depth == len(last) and leaf.path not in self.trained:
                yield replace(leaf, stored="number", shape=tuple(index + 1 for index in last), unusable="")
                continue
            yield leaf
            if leaf.depth == 1 and leaf.unusable:
                places = sorted({place[0] for place in named.get(leaf.path, ())})
                yield from (Leaf(leaf.keys, "number", place=place) for place in places)

    def _is_read_whole(self, leaf: Leaf) -> bool:
        """Where most rows have one tag, the few with more are no slips."""
        if self.whole == "all":
            return bool(leaf.unusable or leaf.depth)
        return self.whole == "uneven" and bool(leaf.unusable or (leaf.shape == (1,) and leaf.has_strays))


def _with_whole_objects(leaves: Iterable[Leaf]) -> Iterator[Leaf]:
    for key, run in groupby(leaves, lambda leaf: leaf.keys[0]):
        inner = list(run)
        if inner[0].name != key or inner[0].shape or inner[0].unusable or inner[0].dtype == "bytes":
            yield Leaf((key,), "object")
            inner = [leaf for leaf in inner if leaf.name != key or leaf.shape]
        yield from inner


def _with_media(leaves: list[Leaf], requested: RequestedColumns) -> Iterator[Leaf]:
    """A struct of bytes and a path goes by its own name, and has the place of its bytes."""
    names = [name for leaf in leaves for name in leaf.column_names]
    columns = ColumnNames(dict.fromkeys(names, ColumnType()), "")
    given = (one for one in requested.media if re.fullmatch(r"-?\d+", str(one)) and str(one) not in names)
    by_position = columns.resolve("image", [one for one in given if -len(names) <= int(one) < len(names)])
    for leaf in leaves:
        is_named = requested.names_media(leaf.keys)
        is_chosen = is_named or leaf.name in by_position or requested.names_media(leaf.keys[:-1])
        if is_chosen and leaf.not_media:
            raise DataError(leaf.not_media, column=leaf.path)
        if leaf.has_bytes and (is_named or leaf.name in by_position or (is_chosen and leaf.path_keys)):
            yield Leaf(leaf.keys, "object", has_bytes=True, path_keys=() if is_named else leaf.path_keys)
        else:
            yield leaf


def _trained_as_stored(like: Schema) -> Iterator[str]:
    """Release 0.1 did not know that -1 is a gap among a Parquet file's classes."""
    yield from like.numeric
    yield from (column.name for column in like.categories if "-1" in column.values)
    if like.target and (like.task == "regression" or -1 in like.target.class_values):
        yield from like.target.names


def _places(names: Iterable[str]) -> dict[str, list[tuple[int, ...]]]:
    places: dict[str, list[tuple[int, ...]]] = {}
    for found in filter(None, map(_PLACE.fullmatch, names)):
        places.setdefault(found[1], []).append(tuple(map(int, re.findall(r"\d+", found[2]))))
    return places


class Leaves:
    """A table's columns, in order. Leaves that have the same name become one, which is unusable."""

    def __init__(self, found: Iterable[Leaf], requested: RequestedColumns) -> None:
        leaves = list(requested.adapted(found))
        leaves = list(_with_media(leaves, requested)) if requested.media else leaves
        leaves = list(_with_whole_objects(leaves)) if requested.raw else leaves
        if requested.chats:  # which may lie inside an object
            leaves = [Leaf(leaf.keys, "object") if leaf.unusable else leaf for leaf in leaves]
        counts = Counter(name for leaf in leaves for name in leaf.column_names)
        shared = {leaf.name for leaf in leaves if any(counts[name] > 1 for name in leaf.column_names)}
        unusable = partial(Leaf, unusable="several columns have this name")
        by_name = {
            (leaf.name, leaf.stored == "object"): unusable(leaf.keys) if leaf.name in shared else leaf
            for leaf in leaves
        }
        self.all = list(by_name.values())
        self.starts = [0, *accumulate(leaf.size for leaf in self.all)]
        kinds = [(leaf, leaf.column_type) for leaf in self.all]
        self.types = {name: kind for leaf, kind in kinds for name in leaf.column_names}
        self.names = tuple(self.types)
        self.media = {
            start: leaf for start, leaf in zip(self.starts, self.all, strict=False) if leaf.is_media
        }

    def holding(self, columns: Iterable[int]) -> dict[int, Leaf]:
        """The leaves that these columns lie in, each by the position of its first column."""
        numbers = sorted(set(map(self.number_of, columns)))
        return {self.starts[number]: self.all[number] for number in numbers}

    def number_of(self, column: int) -> int:
        return bisect_right(self.starts, column) - 1
