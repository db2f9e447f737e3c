"""The columns that samples' members make, and their cells."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Indices, Ragged
from rowfeed.errors import DataError, listed, printable, quoted
from rowfeed.formats.json.columns import JsonChoices
from rowfeed.formats.json.shape import Shape, TooManyKeys
from rowfeed.formats.tar.fields import JsonFields
from rowfeed.formats.tar.folders import ClassFolders
from rowfeed.formats.tar.members import (
    MemberColumn,
    lacks_member,
    member_contents,
    member_files,
    member_lines,
    member_places,
    member_urls,
)
from rowfeed.formats.tar.names import MEDIA, Kind, column_of, format_of, kind_of
from rowfeed.formats.tar.samples import LACKING, SIZE, Samples, problem_of
from rowfeed.schema.faults import Fault, FaultMessage
from rowfeed.schema.naming import ColumnNames, loosely
from rowfeed.schema.ops.cells import Cells, ColumnType, native_rows, text_cells
from rowfeed.schema.values import Spelling
from rowfeed.table.table import RowLocation, spans

KEY, LABEL = "__key__", "label"
_SKIP = 'on_error="skip" to leave such samples out.'
_NOUNS = {"image": "picture", "audio": "clip"}


class ShardRequest(NamedTuple):
    """The columns that a reader's options name. Of those, `media` are read as pictures, masks or clips.

    With `uses_all`, the others are in use too, unless they are `dropped`.
    """

    named: tuple[str | int, ...] = ()
    media: tuple[str, ...] = ()
    uses_all: bool = False
    dropped: tuple[str | int, ...] = ()
    json: JsonChoices = JsonChoices()
    classes: tuple[str, ...] | None = None  # those of `like=`


def member_columns(suffixes: Iterable[str], request: ShardRequest) -> dict[str, MemberColumn]:
    """A suffix that the options name is a column too, and its pictures are then not those of `image`."""
    kinds = [*MEDIA, "text", "json", "binary"]
    found = sorted({*map(format_of, suffixes)} - {""}, key=lambda one: (kinds.index(kind_of(one)), one))
    named = {format_of(name): name for name in map(loosely, map(str, request.named))}
    chosen = {format_of(loosely(name)) for name in request.media}
    columns: dict[str, MemberColumn] = {}
    for suffix in found:
        name, kind = column_of(suffix), kind_of(suffix)
        others = frozenset(() if "." in suffix and name not in MEDIA else chosen - {name})
        has_rival = columns.get(name, MemberColumn(kind)).kind != kind
        if not (has_rival or suffix in others):
            columns[name] = MemberColumn(kind, default=name, claimed=others)
        if has_rival or (suffix in named and suffix != name):
            columns[named.get(suffix, suffix)] = MemberColumn(kind, frozenset([suffix]))
    return columns


class SampleColumns:
    """It pickles, and is safe on threads. `shape_of` gives the `json_shape` that decides the fields.

    The key comes first, then the members, the class folder and the fields.
    """

    def __init__(
        self,
        name: str,
        suffixes: Collection[str],
        folders: ClassFolders | None,
        shape_of: Callable[[Mapping[str, MemberColumn]], Shape],
        request: ShardRequest,
    ) -> None:
        self.members, self._folders = member_columns(suffixes, request), folders
        self.suffixes = sorted({*map(format_of, suffixes)} - {""})
        self._cells = {name: one for name, one in self.members.items() if one.kind != "json"}
        media = {*map(loosely, request.media)}
        types = {KEY: ColumnType("text")}
        types |= {name: _type_of(one.kind, name in media) for name, one in self._cells.items()}
        if folders:
            types[LABEL] = ColumnType("name", folders.names)
        self._own = list(types)
        try:
            shape = shape_of(self.members) if len(self._cells) < len(self.members) else Shape()
            self._fields = JsonFields(shape, types, [*map(str, request.named)], request.json)
        except TooManyKeys as error:
            raise DataError(f"the samples' JSON cannot be read as columns: {error}", path=name) from None
        self.types = types | {name: kind for name, kind in self._fields.types.items() if name not in types}
        if len(self.types) < len(types) + len(self._fields.types):
            twice = types.keys() & self._fields.types.keys()
            raise DataError(f"both a member and a field of the JSON are named {listed(twice)}.", path=name)
        self.names = _AliasedNames(self.types, name, self._aliases(), self._fields)
        used = {*self.positions_of(request.named), *(range(len(self.types)) if request.uses_all else ())}
        used = {at for at in used if not self.types[self.names.names[at]].unusable}
        used -= {*self.positions_of(request.dropped)} - {*self.positions_of(request.named)}
        self.used = self.members_at(used)
        self._needs_folder = bool(folders) and len(self._own) - 1 in used
        self.key = [[*self.types], self.suffixes, sorted(media), self._fields.digest, [*self.used], folders]
        self.key.append(self._needs_folder)

    def positions_of(self, names: Iterable[str | int]) -> Iterator[int]:
        """Of those that are columns."""
        for name in names:
            with suppress(DataError, TypeError):
                yield from map(self.names.positions.__getitem__, self.names.resolve("", name))

    def members_at(self, columns: Collection[int]) -> dict[str, MemberColumn]:
        names = {self._own[at] for at in columns if at < len(self._own)} & self._cells.keys()
        names |= self._fields.members(self._among_fields(columns))
        return {name: member for name, member in self.members.items() if name in names}

    def cells(self, parts: Sequence[Samples], columns: Collection[int], advice: str = _SKIP) -> Cells:
        """The samples of all `parts`. `advice` is for one that lacks a member."""
        count, texts, loaders = sum(part.rows for part in parts), {}, {}
        for at in (at for at in columns if at < len(self._own)):
            if (member := self._cells.get(self._own[at])) is None or member.kind == "text":
                texts[at] = text_cells(Ragged.of_bytes(self._texts(parts, at)))
            elif member.kind in MEDIA:
                loaders[at] = partial(member_files, parts, member)
        if fields := self._among_fields(columns):
            lines = member_lines(self.members_at([at for at in columns if at >= len(self._own)]), parts)
            native = self._fields.native_rows(lines, fields, len(self._own))
            if texts:
                native = _core.beside(native, native_rows([*texts.values()], count, Spelling()), [*texts])
        else:
            native = native_rows([texts.get(at) for at in range(len(self.types))], count, Spelling())

        def picked(rows: Indices) -> Cells:
            return self.cells(rows_of(parts, rows), columns, advice)

        records = partial(self.records, parts, columns)
        return Cells(
            native, self._faults(parts, columns, advice), loaders=loaders, picked=picked, records=records
        )

    def records(self, parts: Sequence[Samples], columns: Collection[int] | None) -> list[dict[str, Any]]:
        """A picture or any other member that is not text is given by its URL, and a lacking one as None."""
        columns = range(len(self.types)) if columns is None else columns
        own = {self._own[at]: self.values(parts, at) for at in sorted(columns) if at < len(self._own)}
        members = self.members_at([at for at in columns if at >= len(self._own)])
        found = [
            {name: values[row] for name, values in own.items()} for row in range(sum(p.rows for p in parts))
        ]
        objects = member_lines(members, parts).objects() if members else []
        for record, value in zip(found, objects, strict=False):
            record |= {key: one for key, one in self._fields.record(value).items() if key not in self._own}
        return found

    def values(self, parts: Sequence[Samples], column: int) -> list[str | None]:
        if (member := self._cells.get(self._own[column])) is None:
            keys = [key for part in parts for key in part.keys()]  # noqa: SIM118
            if column and self._folders:
                return [self._folders.class_of(key) or None for key in keys]
            return [*keys]
        if member.kind != "text":
            return [url for part in parts for url in member_urls(part, *member_places(part, member))]
        sizes = chain.from_iterable(member_places(part, member)[1][:, SIZE].tolist() for part in parts)
        texts = zip(self._texts(parts, column), sizes, strict=True)
        return [None if size < 0 else text.decode(errors="replace") for text, size in texts]

    def is_stored(self, column: int) -> bool:
        """Whether its `values` are never taken for numbers."""
        return column < len(self._own) and self.types[self._own[column]].stored is not None

    def bad_rows(self, part: Samples) -> NDArray[np.bool_]:
        """The samples that have no single good member for a column in use."""
        is_bad = np.zeros(part.rows, np.bool_)
        for member in self.used.values():
            is_bad |= lacks_member(part, member)
        if self._folders and self._needs_folder:
            is_bad |= [not self._folders.class_of(key) for key in part.keys()]  # noqa: SIM118
        return is_bad

    def _among_fields(self, columns: Collection[int]) -> list[int]:
        return [at - len(self._own) for at in columns if at >= len(self._own)]

    def _texts(self, parts: Sequence[Samples], column: int) -> list[bytes]:
        if member := self._cells.get(self._own[column]):
            return [text.rstrip(b"\r\n") for text in member_contents(parts, member)]
        return [(text or "").encode(errors="backslashreplace") for text in self.values(parts, column)]

    def _aliases(self) -> dict[str, str]:
        """A column of one suffix answers to that too."""
        formats = {name: [*filter(one.has, self.suffixes)] for name, one in self._cells.items()}
        return {own[0]: name for name, own in formats.items() if len(own) == 1}

    def _faults(self, parts: Sequence[Samples], columns: Collection[int], advice: str) -> list[Fault]:
        """A bad member's is given for its columns too, so that `where=` does not take it for a gap."""
        faults, done = [], 0
        for part in parts:
            if len(rows := np.flatnonzero(self.bad_rows(part))):
                bad = part.taken(rows)
                found = zip(bad.places[:, :, SIZE].tolist(), bad.keys(), strict=True)
                messages = [self._message(part.suffixes, sizes, key, advice) for sizes, key in found]
                places = [(row, -1) for row in range(len(rows))]
                for at in columns:
                    for name in self.members_at([at]).keys() & self.used.keys():
                        places += [
                            (row, at) for row in np.flatnonzero(lacks_member(bad, self.used[name])).tolist()
                        ]
                faults += [
                    Fault(done + int(rows[row]), at, "member", "", None, messages[row]) for row, at in places
                ]
            done += part.rows
        return faults

    def _message(self, suffixes: Sequence[str], sizes: list[int], key: str, advice: str) -> FaultMessage:
        for name, member in self.used.items():
            present = [slot for slot in member.slots(suffixes) if sizes[slot] != LACKING]
            if not present:
                endings = " or ".join(
                    f".{printable(one)}" for one in [*filter(member.has, self.suffixes)][:4]
                )
                noun = _NOUNS.get(member.kind, "member")
                return FaultMessage(
                    f"the sample {quoted(key, None)} has no {noun} that ends in {endings}.", advice, name
                )
            own = [suffixes[slot] for slot in present]
            if len(present) > 1:
                reason = f"the sample {quoted(key, None)} has several members for this column: {listed(own)}."
                return FaultMessage(reason, _choosing(own, member.kind), name)
            if (size := sizes[present[0]]) < LACKING:
                return FaultMessage(f"{printable(f'{key}.{own[0]}')}: {problem_of(size)}.", _SKIP, name)
        return FaultMessage(f"{quoted(key, None)} lies outside the class folders.", _SKIP, LABEL)


class _AliasedNames(ColumnNames):
    """`mask.png` and `json.width` are found though no option has made columns of them."""

    def __init__(
        self, types: Mapping[str, ColumnType], path: str, aliases: Mapping[str, str], fields: JsonFields
    ) -> None:
        super().__init__(types, path)
        self._aliases, self._fields = aliases, fields

    def find(self, name: str) -> str | None:
        found = super().find(name)
        return (self._aliases.get(format_of(name)) or self._fields.own_name(name)) if found is None else found


def rows_of(parts: Sequence[Samples], rows: Indices) -> list[Samples]:
    """Some ascending rows of all the parts."""
    return [parts[at].taken(own) for at, own in spans(rows, np.cumsum([part.rows for part in parts]))]


def locations_of(part: Samples) -> list[RowLocation]:
    """A sample is named by the glob of its members."""
    pairs = zip(part.keys(), part.origins(), strict=True)
    return [RowLocation(f"tar://{key}.*::{shard.name}", None) for key, (shard, _) in pairs]


def _type_of(kind: Kind, is_read_as_media: bool) -> ColumnType:
    if kind in MEDIA:
        reason = f"it holds {_NOUNS[kind]}s, which are read by {kind}={' or mask=' * (kind == 'image')}"
        return ColumnType("object", unusable="" if is_read_as_media else reason)
    return ColumnType("object", unusable="its members are not text") if kind == "binary" else ColumnType()


def _choosing(suffixes: Sequence[str], kind: Kind) -> str:
    first, second = (quoted(suffix.lower()) for suffix in suffixes[:2])
    if first == second or kind not in MEDIA:
        return _SKIP
    mask = quoted("png") if "png" in map(format_of, suffixes) else second
    return f"{kind}={first} to choose one" + (
        f", or mask={mask} if that is its mask." if kind == "image" else "."
    )
