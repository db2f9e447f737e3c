"""What a language model would be given: the spread of lengths, and a chat with its learnt tokens."""

from itertools import pairwise, takewhile
from operator import eq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Arrays, runs_of
from rowfeed.cli.report.sampling import rows_at_hand, sample_arrays
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.tokens.lengths import token_lengths
from rowfeed.schema.features.chat import Chat
from rowfeed.schema.features.chat.labelling import learnt_counts, plain_ids
from rowfeed.schema.features.text import Text, are_ids
from rowfeed.table.source import gathered_rows
from rowfeed.table.token_store import TokenStore

Section = dict[str, Any]

_PERCENTILES = (50, 90, 99)
_BINS = 8
_TOKENIZED_BYTES = 2 << 20  # about a second's work
_CONTEXT = 4  # tokens, which hold the start of any character that the next one ends


def describe_tokens(data: Dataset | Stream, row: int | None) -> Section:
    """`row` is that of the chat to show."""
    chat, rows = data.schema.feature(Chat), rows_at_hand(data)
    if row is not None and not chat:
        raise ValueError("--row chooses the chat to show, and these rows are not read as chats.")
    if rows is None or not len(rows) or not any(text.tokenizer for text in data.schema.texts):
        return {}
    total = len(rows) if rows is data else None
    if isinstance(table := rows.origin.table, TokenStore):
        spreads = [_spread(data.schema.texts[0], token_lengths(rows), total, table.is_flat)]
    else:
        arrays = sample_arrays(rows)
        spreads = [_spread(text, _counts(text, arrays), total) for text in data.schema.texts]
    return {"lengths": spreads} | ({"chat": _chat(chat, rows, row or 0, total)} if chat else {})


def _counts(text: Text, arrays: Arrays) -> NDArray[Any]:
    own = {name: arrays[name] for name in text.field_names}
    size = sum(int(rows.lengths.sum()) for rows in own.values() if not are_ids(rows))
    step = 1 + size // _TOKENIZED_BYTES
    return text.token_counts(text.with_ids({name: rows[::step] for name, rows in own.items()}))


def _spread(text: Text, lengths: NDArray[Any], total: int | None, is_flat: bool = False) -> Section:
    low, high, limit = int(lengths.min()), int(lengths.max()), text.most_tokens
    quantiles = np.percentile(lengths, _PERCENTILES, method="inverted_cdf").tolist()
    edges = _edges(low, high)
    counts = np.histogram(lengths, edges)[0].tolist()
    return {
        "columns": text.columns if text.kind != "tokens" else [text.name],
        "rows": len(lengths),
        "sampled": len(lengths) != total,
        "flat": is_flat,
        "tokens": int(lengths.sum(dtype=np.int64)),
        "min": low,
        "mean": float(lengths.mean()),
        "percentiles": {str(share): int(one) for share, one in zip(_PERCENTILES, quantiles, strict=True)},
        "max": high,
        "limit": limit,
        "at_limit": int(np.count_nonzero(lengths == limit)),
        "histogram": [
            {"from": start, "to": stop - 1, "rows": count}
            for (start, stop), count in zip(pairwise(edges), counts, strict=True)
        ],
    }


def _edges(low: int, high: int) -> list[int]:
    """Bins that double, up to powers of two, since lengths are skewed; even ones where they are not."""
    if high < 4 * max(low, _BINS):
        return [*range(low, high + 1, (high - low) // _BINS + 1), high + 1]
    tops = [1 << power for power in range(high.bit_length()) if low <= 1 << power < high][1 - _BINS :]
    return [low, *(top + 1 for top in tops), high + 1]


def _chat(chat: Chat, data: Dataset, row: int, total: int | None) -> Section:
    if row >= len(data):
        raise ValueError(f"--row counts from 0, and {len(data):,} chats are at hand, so there is no {row:,}.")
    number, sample = data.view.locate(np.array([row])), sample_arrays(data)
    shown, (where,) = gathered_rows(data.source, number), data.origin.table.locations(number)
    sides = []
    for side, name in zip(chat.sides, chat.field_names, strict=True):
        ids = chat.cut(sample[name])
        share = learnt_counts(ids).sum() / ids.lengths.sum()
        parts = _parts(chat, chat.cut(shown[name]).compact().values)
        sides.append({"side": side.removesuffix("_") or None, "learnt_share": float(share), "parts": parts})
    is_sampled = len(sample[chat.field_names[0]]) != total
    return {**where._asdict(), "sampled": is_sampled, "sides": sides}


def _parts(chat: Chat, marked: NDArray[Any]) -> list[Section]:
    """The runs of tokens that are learnt, and those between them."""
    ids, tokenizer, parts = plain_ids(marked).tolist(), chat.backend(), []
    for run in runs_of(marked >= 0):
        # By itself, a run could lose its first space.
        start = max(0, run.start - _CONTEXT)
        before, whole = (
            tokenizer.decode(ids[start:stop], skip_special_tokens=False) for stop in (run.start, run.stop)
        )
        text = whole[sum(takewhile(bool, map(eq, before, whole))) :]
        parts.append({"text": text, "tokens": run.stop - run.start, "learnt": bool(marked[run.start] >= 0)})
    return parts
