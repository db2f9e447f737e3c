"""Copies of a loader for `profile` to run, so that the user's own keeps its position and settings."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

from torch.utils.data import DataLoader, Subset

from rowfeed.batch.transforms import Transforms
from rowfeed.data.dataset import Dataset
from rowfeed.data.sources.samples import SampleTable
from rowfeed.loader.loader import Loader
from rowfeed.loader.stock import loader_within
from rowfeed.stages import stage
from rowfeed.threads import default_threads


class LoaderCopies(ABC):
    option: str  # the setting that spreads the work
    count: int  # its value now
    own_dataset: bool  # whether samples come from a user's code
    tokenizes = False  # each batch, where a cache could keep the ids
    repeatable = True  # a pipe or a generator object can be run only once

    @abstractmethod
    def with_count(self, count: int) -> Iterable[Any]: ...

    @abstractmethod
    def marked(self) -> Iterable[Any]:
        """The batches made in this process, with every stage marked."""


def copies_of(loader: Any) -> LoaderCopies:
    loader = loader_within(loader)
    if isinstance(loader, DataLoader):
        return _StockCopies(loader)
    return _OwnCopies(loader if isinstance(loader, Loader) else Loader(loader))


class _OwnCopies(LoaderCopies):
    def __init__(self, loader: Loader) -> None:
        self._loader, settings, data = loader, loader.settings, loader.data
        if isinstance(data, Dataset):
            self.own_dataset = isinstance(data.origin.table, SampleTable)
            is_hugging_face = any(text.tokenizer == "huggingface" for text in data.schema.texts)
            self.tokenizes = is_hugging_face and data.source is data.origin
            runs_user_code, threads = data.recipe.runs_user_code, data.source.layout.concurrency
        else:
            self.own_dataset, self.repeatable = not data.source.from_files, data.source.repeatable
            runs_user_code, threads = self.own_dataset or data.recipe.runs_user_code, 0
        if runs_user_code or settings.collate_fn:
            self.option, self.count = "num_workers", settings.num_workers
        else:
            self.option, self.count = "threads", settings.threads or max(default_threads(), threads)

    def with_count(self, count: int) -> Iterable[Any]:
        return self._loader._varied(**{self.option: count})

    def marked(self) -> Iterable[Any]:
        data = self._loader.data
        if isinstance(data, Dataset):
            return self._loader._varied(_marked_source(data), num_workers=0)
        batches = self._loader._varied(num_workers=0)
        return _marked_fetches("dataset", batches) if self.own_dataset else batches


class _StockCopies(LoaderCopies):
    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader, self.option, self.count = loader, "num_workers", loader.num_workers
        self.own_dataset = not isinstance(loader.dataset, Dataset)

    def with_count(self, count: int, **changes: Any) -> Iterable[Any]:
        other = copy(self._loader)
        # Straight into the instance, since a `DataLoader` refuses most changes once it is made.
        vars(other).update(num_workers=count, persistent_workers=False, _iterator=None, **changes)
        vars(other).update({"prefetch_factor": other.prefetch_factor or 2} if count else {"timeout": 0})
        return other

    def marked(self) -> Iterator[Any]:
        dataset = _marked_transform(self._loader.dataset)
        collate = _marked("collate", self._loader.collate_fn)
        batches = self.with_count(0, dataset=dataset, collate_fn=collate)
        return _marked_fetches("dataset" if self.own_dataset else "decode", batches)


def _marked_fetches(name: str, loader: Iterable[Any]) -> Iterator[Any]:
    batches, fetch = iter(loader), _marked(name, next)
    while (batch := fetch(batches, batches)) is not batches:
        yield batch


def _marked(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    return stage(name)(function)


def _marked_source(data: Dataset) -> Dataset:
    """Where samples are made one by one, set their making apart from the transform that follows."""
    maker, table, name = data.recipe.maker, data.origin.table, "decode"
    if maker is None:
        return data
    if isinstance(table, SampleTable):
        maker, name = SampleTable(_marked_transform(table.dataset)).maker, "dataset"
    return data._with(recipe=replace(data.recipe, maker=lambda *rows: _marked(name, maker(*rows))))


def _marked_transform(dataset: Any) -> Any:
    """A shallow copy whose transform is marked: rowfeed's, or a `transform` attribute as in torchvision."""
    if isinstance(dataset, Subset):
        return Subset(_marked_transform(dataset.dataset), dataset.indices)
    if isinstance(dataset, Dataset):
        steps = dataset.recipe.transforms
        transform = steps.transform and _marked("transform", steps.transform)
        maps = tuple(_marked("transform", function) for function in steps.maps)
        return dataset._with(recipe=replace(dataset.recipe, transforms=Transforms(transform, maps)))
    attributes = getattr(dataset, "__dict__", {})
    if names := [name for name in ("transform", "transforms") if callable(attributes.get(name))]:
        dataset = copy(dataset)
        vars(dataset).update({name: _marked("transform", attributes[name]) for name in names})
    return dataset
