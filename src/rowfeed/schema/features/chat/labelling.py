"""From texts and the spans of their answers to ids. One that is not learnt is stored as `~id`."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices, Ragged
from rowfeed.schema.features.texts.rows import id_rows


def labelled(
    encodings: Sequence[Any], spans: Sequence[Sequence[tuple[int, int]]], added: Collection[int]
) -> Ragged:
    """A token is learnt if any of its characters lies in a span. `added` has the ids of added tokens."""
    ids = id_rows(encoding.ids for encoding in encodings)
    firsts, counts = [], []
    for encoding, own, base in zip(encodings, spans, ids.starts.tolist(), strict=True):
        tokens, extent = range(len(encoding)), encoding.token_to_chars
        for start, end in own:
            first = bisect_left(tokens, (start + 1,), key=extent)
            stop = bisect_left(tokens, (end,), max(0, first - 1), key=extent)
            # Several tokens may share a character.
            while first and extent(first - 1)[1] > start:
                first -= 1
            # A header's last token may take in the white space that an answer starts with.
            if first < stop and extent(first)[0] < start and int(ids.values[base + first]) in added:
                first += 1
            firsts.append(base + first)
            counts.append(max(0, stop - first))
    learnt = _core.expand_ranges(np.array(firsts, np.int64), np.array(counts, np.int64))
    values = ~ids.values
    values[learnt] = ids.values[learnt]
    return Ragged(values, ids.starts, ids.lengths)


def unlearn_shared(one: Any, other: Any) -> None:
    """Mark the tokens that two rows both start with as not learnt."""
    size = min(len(one), len(other))
    differing = np.flatnonzero(plain_ids(one[:size]) != plain_ids(other[:size]))
    shared = int(differing[0]) if len(differing) else size
    one[:shared] = other[:shared] = ~plain_ids(one[:shared])


def plain_ids(values: Any) -> Any:
    return np.where(values < 0, ~values, values)


def learnt_counts(rows: Ragged) -> Indices:
    """But for a row's first token, which nothing comes before to predict."""
    before = np.concatenate([[0], np.cumsum(rows.values >= 0)])
    counts: Indices = before[rows.starts + rows.lengths] - before[rows.starts + (rows.lengths > 0)]
    return counts
