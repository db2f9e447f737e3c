"""How finely pictures and clips can be shuffled, given how many must be unpacked to reach one."""

from dataclasses import replace

from rowfeed.errors import printable, warn
from rowfeed.formats.arrow.media.contents import KEPT_BYTES
from rowfeed.order.layout import Layout

_LEAST_ENTRY_BYTES = 1 << 20  # a shuffle by blocks gains nothing from entering at closer places
_MOST_WASTE = 2  # rows unpacked for each row that is used
# These pass over a picture in a fortieth of the time that decoding it takes.
_FAST_CODECS, _MOST_FAST_WASTE = ("zstd", "lz4"), 32
_SORTED_BLOCKS, _MIXED_BLOCKS = 64, 16  # into which a longer stretch of theirs is cut
_SMALL_FAST_BYTES = 64 << 20  # of a table that may be unpacked for each few rows
_LONG_BLOCK_BYTES = 64 << 20


def entered_layout(groups: Layout, entry: tuple[int, str]) -> Layout:
    """That of the row `groups`, which a shuffle may divide. `entry` is as `GroupValues` gives it."""
    return replace(groups, entry_rows=max(entry[0], int(_LEAST_ENTRY_BYTES / groups.stored_row_bytes)))


def indexed_layout(groups: Layout, entry: tuple[int, str], holds_others: bool, name: str) -> Layout:
    """By row where that is cheap, for which the table must hold its other columns in memory."""
    (rows, codec), count, size = entry, sum(groups.segment_rows), groups.stored_row_bytes
    by_row = Layout((count,), (1,), size, by_row=True, concurrency=groups.concurrency)
    small = _SMALL_FAST_BYTES if codec in _FAST_CODECS else KEPT_BYTES
    if holds_others and (rows <= _MOST_WASTE or count * size <= small):
        return by_row
    if not holds_others or codec not in _FAST_CODECS:
        return entered_layout(groups, entry)
    if groups.concurrency:  # the order must be the same as on a disk
        warn(
            f"{printable(name)}: its files are packed with {codec}, {rows:,} at a time, so a shuffle fetches "
            'each of them many times. Pass streaming=True, or put "filecache::" before the URL.'
        )
    if rows <= _MOST_FAST_WASTE:
        return by_row
    block = -(-rows // (_MIXED_BLOCKS if groups.is_mixed else _SORTED_BLOCKS))
    continues = block * size > _LONG_BLOCK_BYTES
    return replace(groups, segment_rows=(count,), block_rows=(block,), entry_rows=None, continues=continues)
