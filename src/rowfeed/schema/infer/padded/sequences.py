"""What the lists of `sequences=` hold, ids or numbers, and what parts their items where they are text."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rowfeed import _core
from rowfeed.errors import quoted
from rowfeed.schema.amounts import Amount
from rowfeed.schema.features.label_lists import is_bracketed
from rowfeed.schema.features.sequence import SequenceFeature, sharing_groups
from rowfeed.schema.features.tabular import CategoryColumn, NumberColumn
from rowfeed.schema.infer.examining import Examined
from rowfeed.schema.infer.options import ColumnOptions
from rowfeed.schema.infer.padded.item_marks import (
    doubt_of_commas,
    is_contradicted,
    is_plain_fraction,
    is_shown,
    item_amount,
)
from rowfeed.schema.infer.roles import FEWEST_TO_JUDGE, holds_numbers
from rowfeed.schema.infer.spellings import NumberMarks, Search
from rowfeed.schema.summaries import SEPARATORS, ColumnRequest, ColumnSummary, SummaryRequest, TableSummary
from rowfeed.schema.values import Spelling, conventions, is_grouped_number

_HEAD_VALUES = 10_000
_WHOLE_REAL = re.compile(r"(?<![\w.])\d+\.\d*(?:[eE][-+]?\d+)?(?![\w.])")
_MARKED_ITEM = re.compile(r"\d[,.'_]\d")


def examined_sequence(
    sequence: SequenceFeature, position: int, head: _core.Rows, options: ColumnOptions
) -> Search[Examined]:
    """The summary of its items, whose values are counted only if they are ids."""
    name, cells = sequence.name, head.texts(position, conventions((), Spelling()))
    amount, is_named = _first_amount(name, cells, head, options), options.marks.names(name)
    found = yield from _examined(sequence, ColumnRequest(position, amount=amount), head, cells, options)
    if amount and not is_named and not is_shown(amount, cells):
        later = [value for value in (found.facts.words.text, *found.facts.values) if not value.isdigit()]
        if is_contradicted(amount, later):
            amount = None
            found = yield from _examined(sequence, ColumnRequest(position), head, cells, options)
        elif found.facts.request.most_values and not any("," in value for value in later):
            plain = found.facts.request._replace(amount=None)  # ids have no spelling
            if plain.lists and not any("," in cell for cell in cells if not is_bracketed(cell)):
                plain = plain._replace(lists=plain.lists.beside(None))
            found = found._replace(facts=replace(found.facts, request=plain))
    return found._replace(doubt=doubt_of_commas(name, cells, amount, is_named) or found.doubt)


def _first_amount(name: str, cells: Sequence[str], head: _core.Rows, options: ColumnOptions) -> Amount | None:
    """The spelling of its numbers, as far as the first rows tell."""
    if options.types[name].stored == "list":
        return None
    amount = item_amount(NumberMarks(Spelling(*head.marks()), *options.marks.of(name)))
    if not amount or options.marks.names(name) or is_shown(amount, cells):
        return amount
    return None if name in options.categorical or is_contradicted(amount, cells) else amount


def _examined(
    sequence: SequenceFeature,
    request: ColumnRequest,
    head: _core.Rows,
    cells: Sequence[str],
    options: ColumnOptions,
) -> Search[Examined]:
    """In the spelling that `request` has."""
    name, lists, most = sequence.name, sequence.lists.beside(request.amount), options.limits.max_categories
    looking = SummaryRequest(
        {name: request._replace(most_values=_HEAD_VALUES, lists=lists)}, options.na_values, Spelling()
    )
    first = looking.facts_of(head)[name]
    written = [cell for cell in cells if not is_bracketed(cell)]
    lists = lists._replace(separators=_separators(lists.separators, first, written))
    looks_real = options.types[name].dtype.startswith("float") or _shows_reals(first, cells)
    are_numbers = _are_numbers(name, first, options, looks_real)
    facts = yield request._replace(most_values=0 if are_numbers else most, lists=lists)
    doubt = _doubt_of_single_items(name, cells)
    if (separators := _separators(lists.separators, facts)) != lists.separators:
        doubt = _doubt_of_marks(name, set(lists.separators) - set(separators), facts, written)
        lists = lists._replace(separators=separators)
        facts = yield facts.request._replace(lists=lists)
    if _are_numbers(name, facts, options, looks_real or _shows_reals(facts)):
        request = request._replace(lists=lists)
        if request.amount and facts.request.most_values and facts.words.cells:
            facts = yield request  # once counted, the 1.5 of "[1.5]" is a word beside decimal commas
        return Examined(replace(facts, request=request), doubt)
    if not facts.request.most_values:
        facts = yield request._replace(most_values=most, lists=lists)
    return Examined(facts, doubt)


def drafted_sequences(options: ColumnOptions, facts: TableSummary) -> list[SequenceFeature]:
    """They are yet to be fitted."""
    drafts = []
    for sequence in options.sequences:
        name, request = sequence.name, facts[sequence.name].request
        assert request.lists
        sequence = replace(sequence, separators=request.lists.separators)
        if request.most_values:
            drafts.append(replace(sequence, ids=drafted_category(name, options, facts)))
        else:
            scaling = replace(sequence, standardize=options.standardize, missing=options.missing)
            drafts.append(replace(scaling, number=NumberColumn(name)))
    return drafts


def drafted_category(name: str, options: ColumnOptions, facts: TableSummary) -> CategoryColumn:
    """Columns that share a vocabulary must also agree on whether "3.0" is "3"."""
    groups = sharing_groups((sequence.name, sequence.shares) for sequence in options.sequences)
    columns = [facts[one] for one in next((names for names in groups if name in names), [name])]
    has_numbers, has_words = any(one.numbers for one in columns), any(one.words.cells for one in columns)
    return CategoryColumn(name, all_numbers=has_numbers and not has_words)


def _are_numbers(name: str, facts: ColumnSummary, options: ColumnOptions, looks_real: bool) -> bool:
    if name in options.numeric or name in options.categorical:
        return name in options.numeric
    if facts.request.amount and is_plain_fraction(facts.words.text):
        return True
    spelling = Spelling(*(facts.request.amount or Amount())[:2])
    return (looks_real or is_grouped_number(facts.words.text)) and holds_numbers(facts, spelling)


def _shows_reals(facts: ColumnSummary, cells: Sequence[str] = ()) -> bool:
    """Whether some item is a fraction, or is written as one could be: 12.0. It needs counted values."""
    items = " ".join(facts.values)
    if facts.fractions or (facts.request.amount and _MARKED_ITEM.search(items)):
        return True
    text = " ".join([items, *cells]) if facts.overflowed else items
    return "." in text and bool(_WHOLE_REAL.search(text))


def _separators(marks: str, facts: ColumnSummary, written: Sequence[str] = ()) -> str:
    """Those that lie within no item. So beside "Film Noir|Drama", the cell "Film Noir" is one item."""
    if " " in (facts.request.amount or ()) and any({*cell} & {*"|;"} for cell in written):
        marks = marks.replace(" ", "")
    if facts.numbers > facts.words.cells:  # a word among numbers is a slip
        return marks
    within = "".join([facts.words.text, *facts.values])
    if any(mark in cell for cell in written for mark in marks.strip()):
        within += " "
    return "".join(mark for mark in marks if mark not in within)


def _doubt_of_single_items(name: str, cells: Sequence[str]) -> str:
    filled = [cell for cell in cells if cell and not _core.is_marker(cell)]
    if len(filled) < FEWEST_TO_JUDGE or any(is_bracketed(cell) or {*cell} & {*SEPARATORS} for cell in filled):
        return ""
    return (
        f"The first rows of the sequence {quoted(name)} have one item each, such as {quoted(filled[0])}. "
        "Only a bar, a semicolon, a comma or a space parts items. If the columns were misjudged, pass sep=."
    )


def _doubt_of_marks(name: str, lost: set[str], facts: ColumnSummary, written: Sequence[str]) -> str:
    """For marks that seemed to part the items of the first rows."""
    for mark in sorted(lost):
        if cell := next((cell for cell in written if mark in cell), None):
            item = next(item for item in (facts.words.text, *facts.values) if mark in item)
            return (
                f"In the sequence {quoted(name)}, {quoted(mark)} lies within the item {quoted(item)}, and so "
                f"does not part the items of {quoted(cell)}. If it should, write every list in the same way."
            )
    return ""
