"""`pack=N`: lines of text laid end to end, and cut into blocks for a model that predicts the next token."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rowfeed import _core
from rowfeed.arrays import Arrays, Ragged
from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.rows import ArrayRows
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.data.streams.dataset_rows import OfDataset
from rowfeed.data.streams.shuffle_buffer import buffer_warning, shuffled_in_buffers
from rowfeed.data.streams.source import Chunk, Chunks, Cursor, Position, StreamPass, StreamSource
from rowfeed.errors import listed, printable, warn
from rowfeed.order.layout import BLOCK_BYTES
from rowfeed.order.shares import EvenCut
from rowfeed.schema.features.text import Text
from rowfeed.schema.schema import Schema
from rowfeed.stages import stage
from rowfeed.table.source import gathered_rows
from rowfeed.threads import ordered_map

_LINE_END = "\n"
_LINES_AT_ONCE = 512
_RUNS_IN_ONE_BUFFER = 16  # so few are mixed well by the buffer alone, with no seam between them


def packed(data: Dataset | Stream, length: int) -> Stream:
    """Samples whose `x` holds `length` tokens, and whose `y` holds the token after each.

    The text of `data` must not have been cut to a `max_length`. Its other columns are left out.
    """
    if isinstance(data, Stream):
        return Stream(PackedSource(data.source, int(length)), data.transforms)
    return Stream(PackedSource(_RunsOfLines(data), int(length)), data.recipe.transforms)


class PackedSource(StreamSource):
    """A position is a place among the lines, and a count of tokens from there."""

    def __init__(self, lines: StreamSource, length: int) -> None:
        column = lines.schema.text
        if column is None or column.tokenizer is None:
            raise ValueError(
                f"pack= needs tokens, and {printable(lines.name)} has none. Pass text= and a tokenizer=."
            )
        if len(names := [name for text in lines.schema.texts for name in text.columns]) > 1:
            raise ValueError(
                f"pack= takes one column of text, not {listed(names)}. Pass one of them as text=."
            )
        self._lines, self._length, (self._field,) = lines, length, column.field_names
        self._column = replace(column, max_length=None, pad_to=None, prefix="")
        column, self._separator = _with_separator(self._column)
        if self._separator is None:
            warn(
                f"The lines of {printable(lines.name)} are packed with no end token between them, since the "
                "tokenizer has no eos_token_id, or the schema of like= was saved without it. Pass a "
                "tokenizer= that has one: any can be given it, as in tokenizer.eos_token_id = 2."
            )
        self.schema = Schema(text=replace(column, pad_to=length), columns=lines.schema.columns)
        self.name, self.repeatable, self.bad_rows = lines.name, lines.repeatable, lines.bad_rows
        self.files = lines.files
        self.fingerprint = f"{lines.fingerprint} packed by {length}, vocabulary {self.schema.digest}"

    @property
    def remade(self) -> Sequence[object]:
        return self._lines.remade

    def check_ranks(self, world_size: int) -> None:
        self._lines.check_ranks(world_size)

    def oldest_format(self, stream_pass: StreamPass) -> int:
        return self._lines.oldest_format(stream_pass)

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        """Lines keep their neighbours in a shuffle, since a block should read as the text does."""
        if not stream_pass.shuffle:
            return self._blocks(stream_pass, position)
        warning = None if self._lines.seekable else buffer_warning(self.name, "leave streaming= out")
        by_block = replace(stream_pass, keep_neighbours=True)
        return shuffled_in_buffers(self._blocks, by_block, position, warning)

    @property
    def recipe(self) -> BatchRecipe:
        return BatchRecipe(self.schema, collate=_shifted)

    def _blocks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        """Rows of `length + 1` tokens. Each starts with the last token of the one before."""
        place, skip = position or (None, 0)
        waiting = np.empty(0, np.int32)
        with Cursor(self._lines.chunks, stream_pass, place) as cursor:
            place = cursor.place
            while lines := cursor.take_ready(_LINES_AT_ONCE):
                assert isinstance(lines, ArrayRows)
                tokens = self._tokens(lines.arrays[self._field])
                waiting, skip = np.concatenate([waiting, tokens[skip:]]), max(0, skip - len(tokens))
                if len(waiting) > self._length:
                    blocks = sliding_window_view(waiting, self._length + 1)[:: self._length]
                    waiting = waiting[len(blocks) * self._length :]
                    yield Chunk(ArrayRows({"tokens": blocks.copy()}), (place, len(tokens) - len(waiting)))
                place = cursor.place

    def _tokens(self, lines: Ragged) -> NDArray[np.int32]:
        rows = self._column.token_rows(lines)
        tokens, lengths = rows.compact().values, rows.lengths
        return tokens if self._separator is None else np.insert(tokens, np.cumsum(lengths), self._separator)


def _shifted(arrays: Arrays) -> Arrays:
    ids, following = (arrays["tokens"][:, part].astype(np.int64) for part in (np.s_[:-1], np.s_[1:]))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "y": following}


def _with_separator(column: Text) -> tuple[Text, int | None]:
    """The token that ends each line, which rowfeed's own vocabularies gain, and the column that has it."""
    if not column.is_native:
        end = getattr(column.function, "eos_token_id", None) if column.end_id is None else column.end_id
        return (replace(column, end_id=int(end)) if isinstance(end, Integral) else column), end
    if _LINE_END not in column.tokens:
        column = replace(column, tokens=(*column.tokens, _LINE_END), vocab_size=len(column.tokens) + 3)
    return column, column.tokens.index(_LINE_END) + 2


class _RunsOfLines(OfDataset):
    """A data set in runs of neighbouring rows. A position counts the runs behind."""

    seekable = True

    def chunks(self, stream_pass: StreamPass, position: Position) -> Chunks:
        data, layout = self._data, self._data.source.layout
        first, end = EvenCut(len(data), stream_pass.shard.count).span(stream_pass.shard.index)
        size = max(1, int((stream_pass.block_size or BLOCK_BYTES) / max(1, layout.stored_row_bytes)))
        runs = -(-(end - first) // size)

        def read(number: int) -> Chunk:
            run = number
            if stream_pass.shuffle and runs > _RUNS_IN_ONE_BUFFER:
                run = int(_core.permute(np.array([number]), runs, stream_pass.seed)[0])
            rows = data.view.locate(np.arange(first + run * size, min(first + (run + 1) * size, end)))
            with stage("decode", len(rows)):
                return Chunk(ArrayRows(gathered_rows(data.source, rows)), number + 1)

        return ordered_map(read, range(position or 0, runs), max(stream_pass.threads, layout.concurrency))
