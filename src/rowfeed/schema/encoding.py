"""The stored facts of a schema. Encoders work from these; `Schema` adds what users call."""

from dataclasses import dataclass

from rowfeed.schema.parts import (
    ArrayFeature,
    CategoryColumn,
    ImageRecipe,
    Missing,
    NumberColumn,
    Target,
    TextColumn,
)


@dataclass(frozen=True, repr=False)
class Encoding:
    """A table has `numbers`, `categories` or `text`; other data has `image` or `array`, or nothing known."""

    numbers: tuple[NumberColumn, ...] = ()
    categories: tuple[CategoryColumn, ...] = ()
    text: TextColumn | None = None
    image: ImageRecipe | None = None
    array: ArrayFeature | None = None
    target: Target | None = None
    weight: str | None = None
    standardize: bool = False
    one_hot: bool = False
    missing: Missing = "mean"
    na_values: tuple[str, ...] = ()
    decimal: str = "."  # with `thousands`, how the training file spelled numbers
    thousands: str = ""
    columns: tuple[str, ...] = ()  # every column of the training file, to name those of a headerless one

    @property
    def float_width(self) -> int:
        hot = sum(column.cardinality for column in self.categories) if self.one_hot else 0
        return len(self.numbers) + hot

    @property
    def used_columns(self) -> list[str]:
        """The features, then the labels and the weight."""
        features = [column.name for column in (*self.numbers, *self.categories, self.text) if column]
        return [
            *features,
            *(self.target.names if self.target else ()),
            *([self.weight] if self.weight else ()),
        ]
