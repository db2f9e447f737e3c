"""Which rows are cheap to read together."""

from dataclasses import dataclass

BLOCK_BYTES = 64 << 10


@dataclass(frozen=True)
class Layout:
    """Which rows are cheap to read together.

    The rows are a run of segments. Segment `i` has `segment_rows[i]` rows, cut into blocks of
    `block_rows[i]`; its last block may be short. Text is one segment, however many files it has.

    With `whole_blocks`, one row costs as much as its whole block (a Parquet row group, a compressed
    chunk), so a block should not be divided among reads, unless a read `continues` from where the last
    one stopped. With `by_row`, neighbours are no cheaper than strangers (image files), so a shuffle should
    be a full one. `concurrency` counts the reads that are worth having in flight where they mostly wait,
    as on a network.
    """

    segment_rows: tuple[int, ...]
    block_rows: tuple[int, ...]
    stored_row_bytes: float
    whole_blocks: bool = False
    by_row: bool = False
    concurrency: int = 0
    continues: bool = False
