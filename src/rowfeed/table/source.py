"""What every format provides. A source knows nothing of shuffling, sharding or resuming."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Arrays, Field, Indices
from rowfeed.order.layout import Layout
from rowfeed.order.views import RowView
from rowfeed.schema.schema import Schema
from rowfeed.storage.file import File


class BadRow(NamedTuple):
    """A row that `on_error="skip"` left out. `row` counts from 0 within its file."""

    path: str
    line: int | None
    row: int | None
    column: str | None
    reason: str


class Source(ABC):
    """Numbered rows. A source never changes, pickles, is safe on threads, and reopens in each process.

    Bad rows keep their numbers: `skipped` lists them in ascending order, `bad_rows` gives the reason for
    each, and only `records` is ever asked for one. Every `rows` argument ascends, and may repeat a row.
    """

    schema: Schema
    name: str  # for messages and `repr`
    fingerprint: str  # of the content, so the same for a moved or copied file
    files: Sequence[File] = ()  # what is derived from this source goes stale when one of them changes
    identity: str = ""  # whatever else decides the decoded values, but is in neither schema nor fingerprint
    layout: Layout
    fields: dict[str, Field]
    skipped: Indices = np.empty(0, np.int64)
    bad_rows: Sequence[BadRow] = ()
    concurrency: int = 0  # reads worth having in flight where they mostly wait, as on a network
    augments: bool = False  # whether `read` uses its seeds

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, rows: Indices, out: Arrays, seeds: NDArray[np.uint64] | None = None) -> None:
        """Decode `rows` into the arrays of `out`, one for each fixed-size field, and add the ragged ones.

        `seeds` has one number a row, the only randomness that augmentation may use.
        """

    @abstractmethod
    def records(self, rows: Indices, names: Sequence[str] | None = None) -> list[dict[str, Any]]:
        """The rows as the file has them: all columns, or those named."""

    @abstractmethod
    def column(self, name: str, rows: RowView) -> NDArray[Any]:
        """One column, neither filled nor scaled. Here `rows` may be in any order."""

    @abstractmethod
    def labels(self, rows: RowView) -> NDArray[Any]:
        """`y` as batches have it, without decoding the features. Here `rows` may be in any order."""

    def fitted(self, rows: RowView) -> Self:
        """This source with statistics and vocabularies taken from `rows` alone."""
        return self

    def without_augmentation(self) -> Self:
        return self

    def originals(self, rows: Indices, seeds: NDArray[np.uint64] | None = None) -> list[Any] | None:
        """What a user's transform gets for these rows where that is not the decoded `x`: PIL images."""
        return None
