"""`Dataset.pack`: a `Dataset` whose rows are blocks of tokens."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from rowfeed.arrays import Indices, Seeds
from rowfeed.batch.batches import BatchRecipe
from rowfeed.batch.samples import unbatched
from rowfeed.batch.transforms import Transforms
from rowfeed.data.dataset import Dataset, RowIndices
from rowfeed.data.tokens.blocks import BlockSource
from rowfeed.data.tokens.rules import PackingRules
from rowfeed.errors import counted, printable
from rowfeed.order.plan import Plan
from rowfeed.order.views import AllRows, RowView, fingerprint_of
from rowfeed.schema.features.feature import assembled, collated
from rowfeed.schema.infer.tokenizers import sampling_setting
from rowfeed.schema.schema import Schema
from rowfeed.storage.remaking import Remake
from rowfeed.table.source import TableSource, gathered_rows
from rowfeed.table.token_store import TokenStore


def packed_dataset(documents: Dataset, length: int, whole: bool, eos: int | str | None) -> Dataset:
    rules = PackingRules.of(documents.recipe, documents.origin.name, length, whole, eos)
    if not len(documents):
        raise ValueError("pack() needs at least one row.")
    if setting := sampling_setting(rules.text):
        raise ValueError(
            f"The tokenizer has {setting}, so the lengths of the documents change, and their blocks cannot "
            "be counted. Turn that off, or pass streaming=True."
        )
    table = documents.origin.table
    if whole and isinstance(table, TokenStore) and table.is_flat:
        documents = _by_end_token(documents, table, rules)
    return PackedDataset(BlockSource(documents, rules))


def _by_end_token(files: Dataset, table: TokenStore, rules: PackingRules) -> Dataset:
    if rules.end is None or files.view.key != files.origin.usable.key:
        raise ValueError(
            f"whole=True needs documents, and each file of {rules.name} is one run of tokens. Pass eos= to "
            "read_tokens, with the id that ends a document."
        )
    ended = table.ended_by(rules.end)
    remake = Remake([ended], partial(_ended_again, files.origin, rules.end))
    return Dataset(replace(files.origin, table=ended, fingerprint=ended.fingerprint, remake=remake))


def _ended_again(files: TableSource, end: int) -> list[TokenStore]:
    assert isinstance(files.table, TokenStore)
    return [files.table.ended_by(end)]


class PackedDataset(Dataset):
    """Its methods count blocks where those of a `Dataset` count rows."""

    source: BlockSource

    def __init__(self, source: BlockSource) -> None:
        self.origin, self.source = source.documents.without_augmentation().origin, source
        self._numbering = self.view = AllRows(len(source))
        self.recipe, self._held_out = self._recipe(Transforms()), False

    @property
    def schema(self) -> Schema:
        return self.source.rules.schema

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.source.fingerprint, self.view)

    @property
    def origin_rows(self) -> RowView:
        self._refuse("no row of the file")

    def plan(self, **order: Any) -> Plan:
        plan = super().plan(**order)
        self.source.warn_of_rereading(plan)
        return plan

    def column(self, name: str) -> NoReturn:
        self._refuse("no columns")

    def read_labels(self) -> NoReturn:
        self._refuse("no single label")

    def refit(self) -> Self:
        if self.source.rules.text.is_native:
            self._refuse("the vocabulary of all its documents")
        return self

    def records(self, indices: RowIndices) -> list[dict[str, Any]]:
        """For each block, its `"documents"`: the rows that it holds tokens of, as the file has them."""
        blocks = self._rows(indices)
        held = self.source.documents_in(blocks)[: len(blocks)]
        return [{"documents": self.source.documents.records(documents)} for documents in held]

    def cache(self) -> Self:
        """The same blocks, in the same order, with their documents' ids in the cache folder."""
        return self._reading(source=self.source.cached())

    def __repr__(self) -> str:
        packing, documents = self.source.rules.packing, self.source.documents
        size = counted(len(self.source), "block")
        size = f"{len(self):,} of {size}" if len(self) != len(self.source) else size
        packed = counted(len(documents), "whole document" if packing.whole else "document")
        return self._described(f"{size} of {counted(packing.length, 'token')} from {packed}")

    def _recipe(self, transforms: Transforms) -> BatchRecipe:
        # A user's function stays off our threads, so such blocks are made with their batch.
        by_user = self.source.rules.text.tokenizer == "callable"
        return BatchRecipe(self.schema, transforms, partial(_samples, self.source) if by_user else None)

    def _with_origin(self, origin: TableSource) -> Self:
        return self

    def _fitted_to(self, first: RowView, others: list[RowView]) -> Self:
        return self

    def _refuse(self, what: str) -> NoReturn:
        raise ValueError(
            f"{printable(self.origin.name)} is packed, and its blocks have {what}. Do this with the "
            "documents, and then call pack() on what it gives."
        )


def _samples(source: BlockSource, blocks: Indices, _: Seeds) -> Callable[[int], Any]:
    features = [source.rules.packing]
    batch = assembled(features, collated(features, gathered_rows(source, np.asarray(blocks))))
    return unbatched(batch, len(blocks)).__getitem__
