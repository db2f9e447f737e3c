"""`TokenStore`: a table that has its rows' tokens at hand, so that a part of a long row can be read alone."""

from abc import abstractmethod
from typing import Any

from numpy.typing import NDArray

from rowfeed.arrays import Indices
from rowfeed.table.source import Source, TableSource
from rowfeed.table.table import Table


class TokenStore(Table):
    """Each row is a document, whose tokens are those that its feature decodes, before any `max_length`."""

    is_flat = False  # whether a row is a whole file, in which only an end token would tell documents apart

    @abstractmethod
    def token_counts(self, rows: Indices) -> Indices:
        """Of ascending rows, without reading their tokens."""

    @abstractmethod
    def token_spans(self, rows: Indices, starts: Indices, counts: Indices) -> NDArray[Any]:
        """`counts[i]` tokens from `starts[i]` of each of the ascending `rows`, end to end, as any ints."""

    def ended_by(self, eos: int) -> "TokenStore":
        """A flat store as one whose rows each end with `eos`."""
        raise NotImplementedError


def is_flat(source: Source) -> bool:
    """Whether each of its rows is a whole file of ids."""
    return isinstance(source, TableSource) and isinstance(source.table, TokenStore) and source.table.is_flat
