"""`MemberColumn`: which of each sample's members a column takes, and what they hold."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowfeed.formats.json.lines import JsonLines
from rowfeed.formats.json.shape import Shape
from rowfeed.formats.tar.fields import json_lines
from rowfeed.formats.tar.names import Kind, column_of, format_of, kind_of
from rowfeed.formats.tar.samples import HELD, LACKING, SIZE, Samples
from rowfeed.schema.features.media.cell import MediaCell
from rowfeed.storage.archives.stretch import Stretch
from rowfeed.storage.file import WHOLE_BYTES
from rowfeed.threads import in_turns

_BYTES_AT_ONCE = 4 << 20


class MemberColumn(NamedTuple):
    """Its members have one of the suffixes in `formats`, or else any that leads to the column `default`."""

    kind: Kind
    formats: frozenset[str] = frozenset()
    default: str = ""
    claimed: frozenset[str] = frozenset()  # formats that are another column's

    def slots(self, suffixes: Sequence[str]) -> list[int]:
        return [slot for slot, suffix in enumerate(suffixes) if slot and self.has(suffix)]

    def has(self, suffix: str) -> bool:
        if self.formats:
            return format_of(suffix) in self.formats
        is_own = column_of(suffix) == self.default and kind_of(suffix) == self.kind
        return is_own and format_of(suffix) not in self.claimed


def json_shape(members: Mapping[str, MemberColumn], parts: Sequence[Samples]) -> Shape:
    return member_lines({name: one for name, one in members.items() if one.kind == "json"}, parts).shape()


def lacks_member(part: Samples, member: MemberColumn) -> NDArray[np.bool_]:
    """For each sample, whether it has none, several, or a bad one."""
    sizes = part.places[:, member.slots(part.suffixes), SIZE]
    lacks: NDArray[np.bool_] = ((sizes != LACKING).sum(1) != 1) | (sizes < LACKING).any(1)
    return lacks


def member_places(part: Samples, member: MemberColumn) -> tuple[list[int], NDArray[np.int64]]:
    """The slot and the place of each sample's member."""
    if len(slots := member.slots(part.suffixes)) == 1:
        return slots * part.rows, part.places[:, slots[0]]
    if not slots:
        return [0] * part.rows, np.full((part.rows, 3), LACKING, np.int64)
    own = np.array(slots)[(part.places[:, slots, SIZE] != LACKING).argmax(1)]
    return own.tolist(), part.places[np.arange(part.rows), own]


def member_contents(parts: Sequence[Samples], member: MemberColumn) -> list[bytes]:
    return [
        one.removeprefix(BOM_UTF8) for part in parts for one in part.contents(member_places(part, member)[1])
    ]


def member_lines(members: Mapping[str, MemberColumn], parts: Sequence[Samples]) -> JsonLines:
    contents = {name: member_contents(parts, member) for name, member in members.items()}
    return json_lines(contents, sum(part.rows for part in parts))


def member_urls(part: Samples, slots: Sequence[int], places: NDArray[np.int64]) -> list[str | None]:
    found = zip(part.keys(), part.origins(), slots, places[:, SIZE].tolist(), strict=True)
    return [
        None if size == LACKING else f"tar://{key}.{part.suffixes[slot]}::{shard.name}"
        for key, (shard, _), slot, size in found
    ]


def member_files(parts: Sequence[Samples], member: MemberColumn, _: None) -> Iterator[MediaCell]:
    """Few are held at a time, and a long one is left in its shard."""
    for part in parts:
        slots, places = member_places(part, member)
        urls, origins = member_urls(part, slots, places), part.origins()
        is_left = (places[:, SIZE] > WHOLE_BYTES) & (places[:, HELD] < 0)
        sizes = np.maximum(places[:, SIZE], 0) * ~is_left
        for rows in in_turns(range(part.rows), sizes.tolist(), _BYTES_AT_ONCE):
            contents = iter(part.contents(places[rows][~is_left[rows]]))
            for row, (start, size, _held) in zip(rows, places[rows].tolist(), strict=True):
                url, (shard, first) = urls[row] or "", origins[row]
                place = url.partition("::")[0]
                content = Stretch(shard, url, place, start - first, size) if is_left[row] else next(contents)
                yield MediaCell(content, url) if size >= 0 else MediaCell(None, url, "the member is missing")
