"""Which rows are cheap to read together."""

from dataclasses import dataclass

BLOCK_BYTES = 64 << 10
# Data this large comes from the disk, whose count of requests a second is the limit. The size is fixed, since
# the order must not depend on the machine.
HUGE_BYTES, HUGE_BLOCK_FACTOR = 16 << 30, 4


@dataclass(frozen=True)
class Layout:
    """Which rows are cheap to read together.

    The rows are a run of segments. Segment `i` has `segment_rows[i]` rows, cut into blocks of
    `block_rows[i]`; its last block may be short. Text is one segment, however many files it has.

    With `whole_blocks`, one row costs as much as its whole block (a Parquet row group, a compressed
    chunk), so a block should not be divided among reads, unless a read `continues` from where the last
    one stopped. With `by_row`, neighbours are no cheaper than strangers (image files), so a shuffle should
    be a full one. `concurrency` counts the reads that are worth having in flight where they mostly wait,
    as on a network. With `in_one_call`, reading is so cheap that joining the parts of a divided read would
    cost more than threads save.

    Where rows may differ along the data, `entry_rows` says how far apart the places lie at which
    a read can start, and a shuffle may divide whole blocks. With `is_mixed`, they are known not to differ.
    `in_format_1` is the layout that states of that format refer to, where it was another.
    """

    segment_rows: tuple[int, ...]
    block_rows: tuple[int, ...]
    stored_row_bytes: float
    whole_blocks: bool = False
    by_row: bool = False
    concurrency: int = 0
    continues: bool = False
    entry_rows: int | None = None
    is_mixed: bool = False
    in_format_1: "Layout | None" = None
    in_one_call: bool = False
