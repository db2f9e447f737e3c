"""What is known of one key in an HDF5 file."""

from typing import Any, NamedTuple

import numpy as np

from rowfeed.storage.file import Bytes, File


class Item(NamedTuple):
    """What lies at `key`. `facts` has a `link` to another file, an array's `shape` and storage, or `group`.

    It is empty where there is nothing. `chunks` holds a `chunk_table`.
    """

    file: File
    key: str
    facts: dict[str, Any]
    chunks: File | None

    @property
    def shape(self) -> list[int]:
        """A single value has one row."""
        return [*self.facts["shape"]] or [1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.facts["dtype"]))

    @property
    def fill(self) -> Bytes:
        return np.array(self.facts["fill"], np.uint8)
