"""`Decoder`: cells to arrays, for every format, indexed or streamed."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rowfeed import _core
from rowfeed.arrays import Arrays, Field, Ragged, Seeds
from rowfeed.schema.faults import Fault, FaultMessage, amount_message, row_message
from rowfeed.schema.features.feature import Feature, Positions
from rowfeed.schema.features.media.cell import fetched, stored_media
from rowfeed.schema.ops.cells import Cells
from rowfeed.schema.values import conventions
from rowfeed.storage.path_list import FileRoot

if TYPE_CHECKING:
    from rowfeed.schema.schema import Schema


class Decoder:
    """A schema, for a table whose columns lie at `positions`. It pickles, and is safe on threads.

    The paths of pictures and clips start from `root`.
    """

    def __init__(self, schema: "Schema", positions: Positions, root: FileRoot | None = None) -> None:
        self.schema, self.positions, self.root = schema, positions, root or FileRoot()
        self.media_columns = sorted({positions[name] for name in schema.media_columns})
        self.suffixes = {
            positions[name]: one.suffixes for one in schema.features for name in one.media_columns
        }
        self.columns = sorted({positions[name] for name in schema.used_columns})

    def of(self, features: Iterable[Feature | None]) -> "Decoder":
        """A decoder of other features from the same cells."""
        return Decoder(self.schema.with_features(features), self.positions, self.root)

    def with_files(self, cells: Cells) -> Cells:
        """`cells` in which each column of pictures or clips gives `MediaCell`s, though it may hold paths."""
        loaders = {
            at: lambda _, at=at: fetched(stored_media(cells, at), self.root, self.suffixes[at])
            for at in self.media_columns
        }
        return cells._replace(loaders={**cells.loaders, **loaders}) if loaders else cells

    def fields(self, stored_row_bytes: float = 0) -> dict[str, Field]:
        return dict(pair for each in self.schema.features for pair in each.fields(stored_row_bytes).items())

    def decode(self, cells: Cells, out: Arrays, seeds: Seeds = None) -> list[Fault]:
        """Fill the arrays of `out`, and add the ragged ones. Returns each bad row's first fault, in order."""
        parsed, ragged = self._encoder.encode(cells.native, out)
        out.update({name: Ragged.packed(values, lengths) for name, values, lengths in ragged})
        faults = [Fault(*fault) for fault in parsed]
        cells = self.with_files(cells)
        for feature in self.schema.features:
            faults += feature.decode(cells, self.positions, out, seeds)
        unsplit = (fault for fault in faults if fault.column < 0)  # which is why its cells are bad too
        return sorted({fault.row: fault for fault in (*faults, *unsplit, *cells.faults)}.values())

    def message(self, fault: Fault, cells: Cells) -> FaultMessage:
        if fault.message:
            return fault.message
        if fault.column < 0:
            return row_message(fault, cells.field_count)
        named = ((feature, name) for feature in self.schema.features for name in feature.columns)
        feature, name = next(pair for pair in named if self.positions[pair[1]] == fault.column)
        message, amount = feature.message(fault, name), dict(self.schema.amounts).get(name)
        return amount_message(fault, amount, message) if amount and fault.problem == "word" else message

    @property
    def conventions(self) -> _core.Conventions:
        schema, positions = self.schema, self.positions
        amounts = [(positions[name], amount) for name, amount in schema.amounts if name in positions]
        return conventions(schema.na_values, schema.spelling, amounts)

    @cached_property
    def _encoder(self) -> _core.Encoder:
        encoder = _core.Encoder(self.conventions)
        for feature in self.schema.features:
            feature.add_rules(encoder, self.positions)
        return encoder

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_encoder"}
