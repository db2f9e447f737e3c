"""Finding a table among other lines: a block of rows that one separator splits alike."""

import re
from itertools import dropwhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.formats.csv.choices import CsvChoices
from rowfeed.formats.csv.dialect import ALIGNED, Row, candidate_syntaxes, find_syntax, score, split_rows
from rowfeed.formats.csv.header import HeaderFinder, is_number
from rowfeed.formats.lines.format import Head, Syntax

_FEWEST_ROWS, _FEWEST_OF_TEXT = 3, 10
_LONGEST_BREAK = 4  # odd rows, which do not end a block
_BLOCKS_JUDGED, _ROWS_JUDGED, _COLUMNS_JUDGED = 8, 12, 30
_LINE_ENDS = re.compile(rb"[\r\n]+")


class Block(NamedTuple):
    """`size` rows of one width, from the offset `start` to `end`."""

    syntax: Syntax
    start: int
    end: int
    size: int
    is_spaced: bool  # whether they are punctuated as sentences and settings are


class _Table(NamedTuple):
    block: Block
    is_named: bool  # its first row holds a name that the user gave
    is_plain: bool  # it cannot be taken for sentences


def find_table(head: Head, start: int, choices: CsvChoices, finder: HeaderFinder) -> Block | None:
    """The block with a known name on top, or else the last one that is not the footer of a longer table."""
    usual = find_syntax(head, start, *choices.marks)
    blocks = _blocks(head, start, usual)
    if (
        len(blocks) == 1
        and usual.separator != ALIGNED
        and not blocks[0].is_spaced
        and _fills(head, start, blocks[0])
    ):
        return blocks[0]
    for syntax in candidate_syntaxes(head, *choices.marks):
        blocks += _blocks(head, start, syntax) if syntax != usual else []
    longest = sorted(blocks, key=lambda block: block.size)[-_BLOCKS_JUDGED:]
    last = sorted(blocks, key=lambda block: block.end)[-_BLOCKS_JUDGED:]
    judged = (_judged(head, block, finder) for block in dict.fromkeys(longest + last))
    tables = sorted(filter(None, judged), key=lambda table: (table.block.end, table.block.start))
    plain = [table.block for table in tables if table.is_plain]
    ranked = [table.block for table in tables if table.is_named] + [
        block
        for block, *_ in reversed(tables)
        if not any(other.start < block.start and _overshadows(other, block) for other in plain)
    ]
    if not ranked:
        return None
    # A header that only one separator splits lies a line above the blocks of its rivals.
    chosen = ranked[0]
    above = [
        block.start
        for block, *_ in tables
        if block.end > chosen.start > block.start
        and chosen.syntax.separator != "\t"
        and len(_LINE_ENDS.findall(head.text, block.start, chosen.start)) == 1
    ]
    first = min(above, default=chosen.start)
    return chosen._replace(syntax=find_syntax(head, first, *choices.marks))


def last_rows(head: Head, block: Block, count: int) -> list[Row]:
    """Fewer of them where they are very long, and no titles that a spreadsheet has padded."""
    starts, limits = head.rows(block.syntax, block.start)
    stop = int(starts.searchsorted(block.end))
    count = min(count, max(_FEWEST_ROWS, (64 << 10) * block.size // max(1, block.end - block.start)))
    last = slice(max(0, stop - count), stop)
    rows = split_rows(head, block.syntax, starts[last], limits[last])
    untitled = list(dropwhile(lambda row: not any(row.cells[1:]), rows))
    return untitled if len(untitled) >= _FEWEST_ROWS else rows


def _blocks(head: Head, start: int, syntax: Syntax) -> list[Block]:
    starts, limits = head.rows(syntax, start)
    widths = syntax.splitter.widths(head.buffer, starts, limits)
    widths = np.where(widths > 1, widths, 0) * np.where(_are_spaced(head, syntax, starts, limits), -1, 1)
    opens = np.flatnonzero((widths[:-2] != 0) & (widths[:-2] == widths[1:-1]) & (widths[:-2] == widths[2:]))
    blocks = []
    for width in np.unique(widths[opens]):
        alike, firsts = np.flatnonzero(widths == width), opens[widths[opens] == width]
        lasts = alike[np.append(np.diff(alike) > _LONGEST_BREAK + 1, True)]
        stretches, at = np.unique(lasts.searchsorted(firsts), return_index=True)
        for first, last in zip(firsts[at].tolist(), lasts[stretches].tolist(), strict=True):
            blocks.append(
                Block(syntax, int(starts[first]), int(limits[last]), last + 1 - first, bool(width < 0))
            )
    return blocks


def _are_spaced(head: Head, syntax: Syntax, starts: Indices, limits: Indices) -> NDArray[np.bool_]:
    """Such rows share no block with the others."""

    def hold(pattern: bytes) -> NDArray[np.bool_]:
        is_found = np.ones(max(0, len(head.text) - len(pattern) + 1), bool)
        for at, byte in enumerate(pattern):
            is_found &= head.buffer[at : at + len(is_found)] == byte
        places = np.flatnonzero(is_found)
        return places.searchsorted(starts) < places.searchsorted(limits)

    if syntax.separator == ALIGNED:
        return np.zeros(len(starts), bool)
    separator = syntax.separator.encode()
    return (hold(separator + b" ") & ~hold(b'"')) | hold(b":" + separator)


def _fills(head: Head, start: int, block: Block) -> bool:
    """Whether a line at most lies on either side of the block."""
    sides = head.text[start : block.start], head.text[block.end :]
    return not any(_LINE_ENDS.search(side.strip()) for side in sides)


def _overshadows(upper: Block, lower: Block) -> bool:
    """Whether `lower` is a footer of `upper`, or a few of its rows that another separator splits too."""
    is_by_chance = lower.size < _FEWEST_OF_TEXT and upper.syntax.separator not in (
        ALIGNED,
        lower.syntax.separator,
    )
    return upper.size > lower.size and (upper.end <= lower.start or is_by_chance)


def _judged(head: Head, block: Block, finder: HeaderFinder) -> _Table | None:
    rows, separator = last_rows(head, block, _ROWS_JUDGED), block.syntax.separator
    if not score(rows, block.syntax)[0]:
        return None
    width = len(rows[-1].cells)
    body = [row.cells[:_COLUMNS_JUDGED] for row in rows[1:] if len(row.cells) == width]
    numeric = sum(
        2 * sum(bool(finder.kind(cell)) for cell in column) > len(column)
        for column in zip(*body, strict=True)
    )
    starts, limits = head.rows(block.syntax, block.start)
    (top,) = split_rows(head, block.syntax, starts[:1], limits[:1])
    is_named = finder.holds_known(top.cells) and not any(map(is_number, top.cells[:_COLUMNS_JUDGED]))
    if separator == ALIGNED:
        is_plain = 2 * numeric >= min(width, _COLUMNS_JUDGED)
    else:
        is_plain = numeric > 1 or not block.is_spaced or is_named
    if not (numeric or is_named or block.size >= _FEWEST_OF_TEXT):
        return None
    return _Table(block, is_named and is_plain and not top.cells[0].endswith(":"), is_plain)
