"""Files whose order as text is not that of their numbers, such as day1, day10, day2."""

import re
from collections.abc import Sequence
from itertools import pairwise
from urllib.parse import unquote

from rowfeed.errors import printable, quoted, warn
from rowfeed.storage.file import File

# The digits of a hash or a UUID count nothing.
_HASH = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![a-z])(?=[0-9]*[a-f])[0-9a-f]{12,}")
_NUMBER = re.compile(r"([0-9]+)")


def warn_of_text_order(files: Sequence[File]) -> None:
    """For a split into runs of rows. The order of a list is the user's own."""
    for first, second in pairwise(files):
        if first.found_in and first.found_in == second.found_in and _counts_down(first.name, second.name):
            warn(
                f"{printable(first.found_in)}: files are sorted as text, so {quoted(first.name, None)} comes "
                f"before {quoted(second.name, None)}, and shuffle=False cuts the rows in that order. Pass "
                "the files as a list, in the order that you mean."
            )
            return


def _counts_down(first: str, second: str) -> bool:
    pieces = (_NUMBER.split(_HASH.sub("#", unquote(name))) for name in (first, second))
    for place, (one, other) in enumerate(zip(*pieces, strict=False)):
        if one != other:
            return place % 2 == 1 and int(one) > int(other)
    return False
