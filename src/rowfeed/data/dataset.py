"""`Dataset`: what readers return."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from rowfeed.arrays import Field, Indices, Seeds, row_bytes
from rowfeed.batch.batches import BatchGroup, BatchRecipe, batches
from rowfeed.batch.padding import for_samples
from rowfeed.batch.pictures import gets_pictures
from rowfeed.batch.rows import ArrayRows
from rowfeed.batch.samples import as_samples, plain_sample, stacked
from rowfeed.batch.transforms import Function, Transforms
from rowfeed.checking import checked
from rowfeed.data.cuts import parts_by_value
from rowfeed.data.sources.decoded import DecodedSource, rows_to_cache
from rowfeed.data.sources.samples import Originals, SampleTable
from rowfeed.data.splitting import Folds, fold_views, is_stratified, part_views
from rowfeed.data.stock.model_arguments import recipe_for_caller
from rowfeed.errors import counted, printable, quoted, warn, whole_number
from rowfeed.order import splits
from rowfeed.order.indexing import positions_in
from rowfeed.order.plan import Plan
from rowfeed.order.views import AllRows, Listed, RowRange, RowView, Within, fingerprint_of
from rowfeed.schema.infer.drafting import check_features
from rowfeed.schema.schema import Schema
from rowfeed.storage.folders.numbering import warn_of_text_order
from rowfeed.table.bad_rows import BadRow
from rowfeed.table.queries import read_column, read_labels, read_records
from rowfeed.table.source import Source, TableSource, gathered_rows
from rowfeed.table.token_store import is_flat

RowIndices: TypeAlias = Iterable[int] | slice | ArrayLike


class Dataset(torch.utils.data.Dataset[Any]):
    """Rows of a file, as a map-style torch `Dataset`. It never changes: its methods return views.

    >>> data = rf.read_csv("train.csv", label="target")
    >>> x, y = data[0]
    >>> train, val = data.split(0.9, 0.1)
    """

    def __init__(self, source: TableSource, *, transform: Function | None = None) -> None:
        self.origin = source  # the open table, which answers for all but decoded values
        self.source: Source = source  # the origin or its cache, whose row `i` is the origin's `_numbering[i]`
        self._numbering: RowView = AllRows(len(source))
        self.view = source.usable
        self.recipe = self._recipe(Transforms(transform))
        self._held_out = False

    @property
    def schema(self) -> Schema:
        """The columns, with the statistics, vocabularies and classes that encode them."""
        return self.origin.decoder.schema

    @property
    def fingerprint(self) -> str:
        """A hash of the content and of the choice of rows. Moving or copying the files keeps it."""
        return fingerprint_of(fingerprint_of(self.origin.fingerprint, self._numbering), self.view)

    @property
    def bad_rows(self) -> Sequence[BadRow]:
        """The rows that `on_error="skip"` left out, each with its `path`, `line` and `reason`."""
        return self.origin.bad_rows

    @property
    def fields(self) -> Mapping[str, Field]:
        """The arrays that are decoded ahead of a batch."""
        return {} if self.recipe.maker else self.source.fields

    @property
    def origin_rows(self) -> RowView:
        return self._in_origin(self.view)

    def plan(self, **order: Any) -> Plan:
        """The order of these rows, under the options of `Plan`."""
        self._check_samples()
        return Plan(self.view, self.source.layout, row_bytes(self.fields), **order)

    @cached_property
    def labels(self) -> NDArray[Any]:
        """Every row's `y` as one array, read without the features and before any `map`."""
        return self.read_labels()

    def column(self, name: str) -> NDArray[Any]:
        """One column as an array, neither filled nor scaled. It need not be a feature."""
        return read_column(self.origin, name, self.origin_rows)

    def records(self, indices: RowIndices) -> list[dict[str, Any]]:
        """Rows as dicts by column name, as the file has them.

        >>> data.records([0, -1])
        """
        return read_records(self.origin.table, self._numbering.locate(self._rows(indices)))

    def read_labels(self) -> NDArray[Any]:
        """`labels`, without keeping them."""
        if isinstance(self.origin.table, SampleTable):
            return self.origin.table.labels(self.origin, self.view)
        if self.schema.mask:
            raise ValueError(
                "A mask has a class for each pixel, so a row has no one label. Give stratify= another "
                "column, or take the masks from the batches."
            )
        if self.schema.target is None:
            raise ValueError(f"{printable(self.origin.name)} was opened without a label. Pass label=.")
        if isinstance(self.source, DecodedSource):
            return self.source.labels(self.view)
        return read_labels(self.origin, self.view)

    def __len__(self) -> int:
        return len(self.view)

    def __getitem__(self, index: Any) -> Any:
        """One sample. A slice or a list of indices gives a batch."""
        self._check_samples()
        if isinstance(index, str):
            raise TypeError(f"a Dataset is indexed by row. For a column, call column({quoted(index)}).")
        if not isinstance(index, slice | range) and np.ndim(index) == 0:
            return for_samples(plain_sample(self.__getitems__([index])[0]), self.schema)
        samples = self.__getitems__(index)
        if not samples:
            raise IndexError("a batch needs at least one row.")
        return stacked(samples)

    def __getitems__(self, indices: RowIndices) -> Sequence[Any]:
        """The samples of one batch of a stock `DataLoader`, read together."""
        self._check_samples()
        rows, recipe = self._rows(indices), recipe_for_caller(self, self.recipe)
        if not len(rows):
            return []
        seeds = self._fresh_seeds(len(rows))
        if seeds is not None and (maker := recipe.maker):
            recipe = replace(recipe, maker=lambda rows, _: maker(rows, seeds))
        arrays = gathered_rows(self.source, rows, seeds) if self.fields else {}
        # Samples made one by one stay unstacked: their shapes may differ until a collate_fn has seen them.
        singly = (recipe.maker or recipe.transforms.transform is not None) and not recipe.transforms.maps
        (made,) = batches(recipe, BatchGroup(ArrayRows(arrays), [len(rows)], rows), list if singly else None)
        return made if singly else as_samples(made, len(rows))

    @checked
    def split(
        self,
        *fractions: float,
        seed: int = 0,
        shuffle: bool = True,
        stratify: bool | str | ArrayLike | None = None,
        groups: str | ArrayLike | None = None,
        by: str | None = None,
        at: Any = None,
    ) -> tuple[Self, ...]:
        """Parts that share no row, from fractions that add up to 1 or from row counts.

        Each part is spread over the whole data and keeps its order; `shuffle=False` cuts it into runs
        instead. `stratify=` (True for the label, a column's name, or an array) gives each part the same
        mix of values. `groups=` keeps rows of equal value in one part, so its sizes are only near.

        `by=` and `at=` cut at a value of a column instead: the rows below it, and the rest. A list of
        values gives more parts. A time with no zone is in UTC.

        Statistics and vocabularies come from the first part, which alone keeps augmentation. A later
        part that is split again keeps the statistics it has.

        >>> train, val, test = data.split(0.8, 0.1, 0.1, stratify=True)
        >>> train, val = data.split(by="day", at="2024-03-07")
        """
        if by is not None or at is not None:
            if fractions or groups is not None or is_stratified(stratify):
                raise ValueError("by= cuts at a value, so it cannot go with fractions, stratify= or groups=.")
            return self._split_by_value(by, at)
        if not len(self):
            self._check_samples()
        if len(self) == 1 and is_flat(self.source):
            raise ValueError(
                f"{printable(self.origin.name)} is one document, which cannot be split. Split its blocks, "
                "as in .pack(1024).split(0.9, 0.1), or pass eos= with the id that ends each document."
            )
        sizes = splits.part_sizes(np.array(fractions, object).ravel().tolist(), len(self))
        if not shuffle:
            warn_of_text_order(self.origin.table.files)
        return self._as_parts(self._parts(sizes, int(seed) if shuffle else None, stratify, groups))

    @checked
    def folds(
        self,
        k: int = 5,
        *,
        seed: int = 0,
        shuffle: bool = True,
        stratify: bool | str | ArrayLike | None = None,
        groups: str | ArrayLike | None = None,
    ) -> Sequence[tuple[Self, Self]]:
        """`k` pairs of (train, val), with each row in exactly one `val`. The options are those of `split`.

        A pair's statistics and vocabularies come from its `train`, and are fitted when it is asked for.

        >>> for train, val in data.folds(5, stratify=True): ...
        """
        if (count := whole_number("k", k, 2)) > len(self):
            self._check_samples()
            raise ValueError(f"folds({count:,}) needs a row for each fold, but there are {len(self):,}.")
        views = self._fold_views(count, int(seed) if shuffle else None, stratify, groups)
        return Folds(partial(self._with(_held_out=False)._fold, views), count)

    def refit(self) -> Self:
        """These rows, with statistics and vocabularies that come from them alone.

        >>> recent = data.subset(data.column("year") > 2020).refit()
        """
        if not len(self):
            raise ValueError("refit() needs at least one row.")
        if self.origin.refit is None and (self.schema.standardize or self.schema.categories):
            raise ValueError("like= has settled these statistics. To fit new ones, read the data without it.")
        return self._fitted_to(self.view, [])._with(_held_out=False)

    @checked
    def windows(
        self,
        *,
        past: int,
        future: int,
        series: str | Sequence[str] | None = None,
        time: str | None = None,
        known: str | Sequence[str] | None = (),
        stride: int = 1,
        step: Any = None,
    ) -> "Dataset":
        """Samples for forecasting: `past` rows of a series, and the labels of the `future` rows after them.

        `x["past"]`, `[B, past, F]`, has the numbers and then the label, which `standardize=` scales too.
        `x["known"]`, `[B, future, K]`, has the `known` columns, with categories one-hot. `x["categorical"]`
        is that of the last past row, and `y` is `[B, future]`.

        No window crosses a series, or a gap in `time`. The `step` is found from the times, or is stated:
        a number, "15 minutes", "weekday", "month" and so on. With "row", or no `time`, rows are the steps.

        A window goes to the part of a split that holds all of its future. Fractions and folds go by time,
        unless `groups=` keeps whole series apart: each `val` then follows its `train`.

        >>> windows = data.windows(past=56, future=14, series="store", time="day", known=["promo"])
        """
        from rowfeed.data.windows.making import asked_for, windows_of  # windows are a Dataset too

        return windows_of(self, asked_for(past, future, stride, series, time, known), step)

    @checked
    def pack(self, n: int, *, whole: bool = False, eos: int | str | None = None) -> "Dataset":
        """Blocks of `n` tokens for a language model, with `position_ids` that restart at each document.

        Text and tokens give `(x, y)`, where `y` has the next tokens. Chats give one dict, with `labels`.
        Documents run on into the next block, and only the last block is padded. With `whole=True` each
        stays in one block. A text ends with the tokenizer's end token, or with `eos`: a token or its id.

        Text is tokenized once here, for its lengths, and again in each epoch, unless it is cached.

        >>> blocks = rf.read_jsonl("web.jsonl", text="text", tokenizer=tokenizer).cache().pack(1024)
        """
        from rowfeed.data.tokens.dataset import packed_dataset  # blocks are a Dataset too

        return packed_dataset(self, n, whole, eos)

    def to_hf(self) -> Any:
        """These samples as a Hugging Face `datasets.Dataset`, for TRL's trainers."""
        from rowfeed.data.stock.to_hf import to_hf  # it takes a Dataset or a Stream

        return to_hf(self)

    def subset(self, indices: RowIndices) -> Self:
        """The rows at these indices, in their order, or where a mask is true. The schema stays as it is."""
        if isinstance(indices, slice):
            indices = range(len(self))[indices]
        run = indices if isinstance(indices, range) and indices.step == 1 else None
        if run is not None and 0 <= run.start <= run.stop <= len(self):
            return self._with(view=RowRange(self.view, run.start, run.stop))
        return self._with(view=Listed(self._rows(indices)))

    @checked
    def with_transform(self, transform: Function | None) -> Self:
        """These rows with `transform(x)` as each sample's `x`, in place of any earlier transform."""
        return self._with(recipe=self._recipe(replace(self.recipe.transforms, transform=transform)))

    @checked
    def map(self, function: Function) -> Self:
        """These rows with `function(batch)` as each batch, after the transform and any earlier `map`.

        >>> logged = data.map(lambda batch: (batch[0], batch[1].log1p()))
        """
        transforms = self.recipe.transforms
        return self._with(recipe=self._recipe(replace(transforms, maps=(*transforms.maps, function))))

    def cache(self) -> Self:
        """These rows, decoded once into the cache folder, where later epochs and runs find them.

        The values stay the same, and a Hugging Face tokenizer's ids are kept. A function as `tokenizer=`,
        a transform or a `map` still runs each time. The blocks are new, so the shuffled order differs.
        Split first: a later split that changes the statistics decodes again.

        >>> train, val = (part.cache() for part in data.split(0.9, 0.1))
        """
        if isinstance(self.origin.table, SampleTable):
            raise TypeError(
                f"cache() keeps what rowfeed decodes from files, and the samples of {self.origin.name} come "
                "from your own code. Save them as NPY or HDF5, and read that."
            )
        if self.origin.augments or self.recipe.maker:
            files = "images" if self.schema.image else "clips"
            options = "augment= and transform=" if self.schema.image else "the random crops of duration="
            warn(
                f"These {files} are not cached, because {options} work on the original files in each epoch. "
                "A part that is read without them, such as a validation split, can be cached."
            )
            return self
        if isinstance(self.source, DecodedSource) or is_flat(self.source) or not len(self):
            return self
        numbering, view = rows_to_cache(self.origin, self.view)
        return self._with(source=DecodedSource(self.origin, numbering), _numbering=numbering, view=view)

    def without_augmentation(self) -> Self:
        """These rows without the reader's own `augment=`. A user's transform stays."""
        return self._with_origin(replace(self.origin, augments=False)) if self.origin.augments else self

    def __repr__(self) -> str:
        rows = counted(len(self), "row")
        if len(self) != len(self.source):
            rows = f"{len(self):,} of {counted(len(self.source), 'row')}"
        return self._described(rows)

    def _described(self, size: str) -> str:
        transforms = self.recipe.transforms
        facts = [
            printable(self.origin.name),
            size,
            repr(self.schema).removeprefix("Schema(").removesuffix(")"),
            self.schema.standardize and "standardized",
            self.origin.augments and "augmented",
            isinstance(self.source, DecodedSource) and "cached",
            transforms.transform is not None and "with a transform",
            transforms.maps and counted(len(transforms.maps), "map"),
        ]
        return f"Dataset({', '.join(fact for fact in facts if isinstance(fact, str) and fact)})"

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker cannot see which trainer it serves.
        return self._attributes() | {"recipe": recipe_for_caller(self, self.recipe)}

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "labels"}

    def _with(self, **changes: Any) -> Self:
        changed = object.__new__(type(self))
        vars(changed).update(self._attributes(), **changes)
        return changed

    def _check_samples(self) -> None:
        if not isinstance(self.origin.table, SampleTable):
            check_features(self.schema, self.origin.name)

    def _split_by_value(self, by: str | None, at: Any) -> tuple[Self, ...]:
        owners = parts_by_value(self.origin, self.origin_rows, by, at)
        return self._as_parts(splits.split_by_owners(self.view, owners, int(owners.max()) + 1))

    def _as_parts(self, views: list[RowView]) -> tuple[Self, ...]:
        first, *others = views
        return (self if self._held_out else self._fitted_to(first, others))._holding(first, others)

    def _holding(self, first: RowView, others: list[RowView]) -> tuple[Self, ...]:
        plain = self.without_augmentation()
        return (self._with(view=first), *(plain._with(view=view, _held_out=True) for view in others))

    def _fold(self, views: Callable[[int], list[RowView]], fold: int) -> tuple[Self, Self]:
        train, val = self._as_parts(views(fold))
        return train, val

    def _fitted_to(self, first: RowView, others: list[RowView]) -> Self:
        origin = self.origin
        is_whole = self.origin_rows.key == origin.usable.key
        training = self._in_origin(first.in_file_order())
        return self._with_origin(origin.refitted(training, others if is_whole else ()))

    def _with_origin(self, origin: TableSource) -> Self:
        source: Source = origin
        if isinstance(self.source, DecodedSource):
            is_same = origin.decoder.schema == self.schema
            source = self.source if is_same else DecodedSource(origin, self._numbering)
        return self._reading(origin=origin, source=source)

    def _reading(self, **changes: Any) -> Self:
        """As `_with`, for changes that the recipe must follow."""
        changed = self._with(**changes)
        changed.recipe = changed._recipe(self.recipe.transforms)
        return changed

    def _recipe(self, transforms: Transforms) -> BatchRecipe:
        if isinstance(self.origin.table, SampleTable):
            return BatchRecipe(self.schema, transforms, self.origin.table.maker)
        takes_pictures = gets_pictures(self.schema) and transforms.transform is not None
        maker = Originals(self.origin, self._numbering) if takes_pictures else None
        return BatchRecipe(self.schema, transforms, maker)

    def _in_origin(self, rows: RowView) -> RowView:
        return rows if isinstance(self._numbering, AllRows) else Within(self._numbering, rows)

    def _parts(self, sizes: list[int], seed: int | None, stratify: Any, groups: Any) -> list[RowView]:
        return part_views(self, sizes, seed, stratify, groups)

    def _fold_views(
        self, count: int, seed: int | None, stratify: Any, groups: Any
    ) -> Callable[[int], list[RowView]]:
        return fold_views(self, count, seed, stratify, groups)

    def _rows(self, indices: Any) -> Indices:
        """The source's rows for a user's indices."""
        return self.view.locate(positions_in(len(self), indices))

    def _fresh_seeds(self, count: int) -> Seeds:
        """Outside a `Loader` there is no epoch, so augmentation draws on torch, which seeds each worker."""
        if not self.origin.augments:
            return None
        return torch.empty(count, dtype=torch.int64).random_().numpy().view(np.uint64)
