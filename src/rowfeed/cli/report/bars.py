"""The tables and bar charts that several parts of a report's display share."""

import math
from collections.abc import Sequence

from rich.table import Column, Table

from rowfeed.errors import printable

CLASSES_SHOWN = 20
_BAR_WIDTH = 24


def plain_table(*columns: Column, expand: bool = False) -> Table:
    return Table(*columns, box=None, pad_edge=False, header_style="dim", expand=expand)


def bar_chart(titles: Sequence[str], rows: Sequence[tuple[str, float, Sequence[str]]]) -> Table:
    """Each row is a name, the size of its bar, and its figures. `titles` are of the name and the figures."""
    table = plain_table(
        Column(titles[0], max_width=28, overflow="fold"),
        *(Column(title, justify="right") for title in titles[1:]),
        Column(style="cyan"),
    )
    most = max((size for _, size, _ in rows), default=0) or 1
    for name, size, figures in rows:
        table.add_row(printable(name), *figures, "▇" * math.ceil(_BAR_WIDTH * size / most))
    return table
