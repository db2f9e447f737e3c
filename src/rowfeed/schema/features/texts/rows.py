"""A text's decoded rows, which are UTF-8 or int32 ids."""

from array import array
from collections.abc import Iterable

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Ragged


def are_ids(rows: Ragged) -> bool:
    return bool(rows.values.dtype != np.uint8)


def strings(rows: Ragged) -> list[str]:
    whole, spans = rows.values.data, zip(rows.starts.tolist(), rows.lengths.tolist(), strict=True)
    return [str(whole[start : start + length], "utf-8") for start, length in spans]


def id_rows(lists: Iterable[list[int]]) -> Ragged:
    """Of ids that are not negative. Each list is freed before the next is made, so its memory is reused."""
    values, lengths = array("I"), []
    for ids in lists:
        values.fromlist(ids)
        lengths.append(len(ids))
    return Ragged.packed(np.frombuffer(values, np.int32), np.array(lengths, np.int64))


def cut_rows(ids: Ragged, most: int | None, side: str, ends: tuple[int, int] = (0, 0)) -> Ragged:
    """At most `most` ids of each row. `ends` counts the first and last ones that stay, if there is room."""
    if not most or not (is_long := ids.lengths > most).any():
        return ids
    before, after = ends if sum(ends) <= most else (0, 0)
    heads = np.where(is_long, before if side == "left" else most - after, ids.lengths)
    tails = np.where(is_long, most - heads, 0)
    starts = np.column_stack([ids.starts, ids.starts + ids.lengths - tails]).ravel()
    kept = _core.expand_ranges(starts, np.column_stack([heads, tails]).ravel())
    return Ragged.packed(ids.values[kept], heads + tails)
