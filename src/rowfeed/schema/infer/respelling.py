"""`like=`: a schema for a table that spells some of its dates or amounts in another way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rowfeed.schema.amounts import Amount
from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.sequence import SequenceFeature
from rowfeed.schema.infer.padded.item_marks import is_plain_fraction, item_amount
from rowfeed.schema.infer.spellings import NumberMarks, Search, fitting_amounts, fitting_dates
from rowfeed.schema.naming import as_list
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnRequest, ColumnSummary, ListRule
from rowfeed.schema.values import ISO_DATES, UNAMBIGUOUS_DATES


def number_columns(schema: Schema) -> list[str]:
    is_amount = schema.target and schema.task == "regression" and not schema.target.label_map
    lists = [one.name for one in schema.sequences if one.number]
    return [*schema.numeric, *lists, *as_list(schema.label if is_amount else None), *as_list(schema.weight)]


def respelled(facts: ColumnSummary, cells: Sequence[str], marks: NumberMarks) -> Search[ColumnSummary]:
    """The column in the one spelling that reads more of it and means the same; else `facts`."""
    request, cells = facts.request, [*cells, *filter(None, [facts.words.text])]
    if request.lists:
        return (yield from _respelled_items(facts, request.lists, marks))
    if request.date_format in (ISO_DATES, UNAMBIGUOUS_DATES):
        fits = yield from fitting_dates(request.position, cells)
    elif request.date_format:  # the training data settled the order
        return facts
    else:
        fits = yield from fitting_amounts(request.position, cells, marks, None)
    if len(fits) != 1 or not _have_one_scale(request.amount or Amount(), fits[0].request.amount or Amount()):
        return facts
    is_better = fits[0].words.cells < facts.words.cells or (marks.of_the_user and not fits[0].words.cells)
    return fits[0] if is_better else facts


def _respelled_items(facts: ColumnSummary, lists: ListRule, marks: NumberMarks) -> Search[ColumnSummary]:
    """Only the file's spelling and the plain one are tried, since a comma may part the items."""
    amount, word = item_amount(marks), facts.words.text
    if amount == facts.request.amount and ("," in word or is_plain_fraction(word)):
        amount = None
    if amount == facts.request.amount:
        return facts
    other = yield facts.request._replace(amount=amount, lists=lists.beside(amount))
    return other if other.words.cells < facts.words.cells else facts


def with_spellings(schema: Schema, requests: Mapping[str, ColumnRequest]) -> Schema:
    """`schema`, reading these columns as their requests do."""
    numbers = tuple(
        replace(column, date_format=requests[column.name].date_format or None)
        if column.name in requests
        else column
        for column in schema.numbers
    )
    amounts = dict(schema.amounts) | {name: request.amount for name, request in requests.items()}
    schema = schema.with_feature(replace(schema.tabular, numbers=numbers))
    schema = schema.with_features(_parted(feature, requests) for feature in schema.features)
    return replace(schema, amounts=tuple((name, amount) for name, amount in amounts.items() if amount))


def _parted(feature: Feature, requests: Mapping[str, ColumnRequest]) -> Feature:
    if isinstance(feature, SequenceFeature) and (request := requests.get(feature.name)) and request.lists:
        return replace(feature, separators=request.lists.separators)
    return feature


def _have_one_scale(first: Amount, second: Amount) -> bool:
    """A currency may be left out. 12% and 12, or two currencies, cannot be compared."""
    units = {first.unit, second.unit}
    return len(units) == 1 or ("" in units and (first.is_money or second.is_money))
