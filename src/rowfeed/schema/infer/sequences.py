"""What the lists of `sequences=` hold, ids or numbers, and what parts their items where they are text."""

from collections.abc import Sequence
from dataclasses import replace

from rowfeed import _core
from rowfeed.errors import quoted
from rowfeed.schema.features.label_lists import is_bracketed
from rowfeed.schema.features.sequence import SequenceFeature, sharing_groups
from rowfeed.schema.features.tabular import CategoryColumn, NumberColumn
from rowfeed.schema.infer.examining import Examined
from rowfeed.schema.infer.options import ColumnOptions
from rowfeed.schema.infer.roles import FEWEST_TO_JUDGE, holds_numbers
from rowfeed.schema.infer.spellings import Search
from rowfeed.schema.summaries import SEPARATORS, ColumnRequest, ColumnSummary, SummaryRequest, TableSummary
from rowfeed.schema.values import Spelling, conventions, is_grouped_number

_HEAD_VALUES = 10_000


def examined_sequence(
    sequence: SequenceFeature, position: int, head: _core.Rows, options: ColumnOptions
) -> Search[Examined]:
    """The summary of its items, whose values are counted only if they are ids."""
    name, lists, most = sequence.name, sequence.lists, options.limits.max_categories
    looking = SummaryRequest(
        {name: ColumnRequest(position, _HEAD_VALUES, lists=lists)}, options.na_values, Spelling()
    )
    summary = looking.blank()
    summary.add(head)
    first = looking.facts(summary)[name]
    cells = head.texts(position, conventions((), Spelling()))
    written = [cell for cell in cells if not is_bracketed(cell)]
    lists = lists._replace(separators=_separators(SEPARATORS, first, written))
    facts = yield ColumnRequest(position, 0 if _are_numbers(name, first, options) else most, lists=lists)
    doubt = _doubt_of_single_items(name, cells)
    if (separators := _separators(lists.separators, facts)) != lists.separators:
        doubt = _doubt_of_marks(name, set(lists.separators) - set(separators), facts, written)
        lists = lists._replace(separators=separators)
        facts = yield facts.request._replace(lists=lists)
    # Fractions are counted only together with the values.
    facts = facts if facts.request.most_values else replace(facts, fractions=first.fractions)
    if _are_numbers(name, facts, options):
        return Examined(replace(facts, request=ColumnRequest(position, lists=lists)), doubt)
    if not facts.request.most_values:
        facts = yield ColumnRequest(position, most, lists=lists)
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


def _are_numbers(name: str, facts: ColumnSummary, options: ColumnOptions) -> bool:
    if name in options.numeric or name in options.categorical:
        return name in options.numeric
    return bool(facts.fractions or is_grouped_number(facts.words.text)) and holds_numbers(facts, Spelling())


def _separators(marks: str, facts: ColumnSummary, written: Sequence[str] = ()) -> str:
    """Those that lie within no item. So beside "Film Noir|Drama", the cell "Film Noir" is one item."""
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
