"""What each column is, judged from all of its cells."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import filterfalse, islice
from math import ceil
from typing import Literal, NamedTuple

from rowfeed import _core
from rowfeed.compat import old_rules
from rowfeed.errors import listed, quoted
from rowfeed.schema.infer.options import ColumnOptions
from rowfeed.schema.naming import near_twins
from rowfeed.schema.summaries import ColumnRequest, ColumnSummary, TableSummary
from rowfeed.schema.values import ISO_DATES, Spelling, is_amount, is_grouped_number, is_iso_date

NEARLY_ALL = 0.9
FEWEST_TO_JUDGE = 10  # below this many rows, being all distinct says nothing
_STRAY_SHARE = 0.05
_LONGEST_WORD = 16
_MOST_COMPARED = 500
_ID_VALUES = 1000  # then an estimate of the distinct count takes over

_ID_NAME = re.compile(
    r"(.*[\W_])?(id|idx|index|uid|key|no|nr)\.?|id[\W_].*|unnamed: \d+|#|(row|line|serial)[\W_]?(num(ber)?)"
    r"|serial|__index_level_\d+__|.*(编号|序号)|\w*(?<![aou])(?<!val|sol|hum|lip|rap)(?<!ac|gr)(?<![bkm])id",
    re.IGNORECASE,
)
_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_0__")  # it starts anew in each file
_LISTS = re.compile(
    r"its lists (differ|hold)|it holds lists of text|its type is \w*list\w*<\w+: (?!struct|\w*list)"
)
_DIGIT = re.compile(r"\d")
_SWALLOWED_ROWS = re.compile(r"[,;|][^,;|\n]*\n")
_HEX = "[0-9a-fA-F]"
_HASH = re.compile(_HEX + "{6,}")
_DATE = re.compile(
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ][a-z]{3,9}[- ]\d{2,4}"
    r"|[a-z]{3,9}\.? \d{1,2},? \d{4})([ t].*)?",
    re.I,
)
TOTAL = re.compile(
    r"(((grand|sub)[- ]?)?totals?|sum|summe|gesamt|totale|合计|总计|小计|合計|итого)[:：]?", re.IGNORECASE
)


class Role(NamedTuple):
    """`reason` says why a column is left out."""

    kind: Literal[
        "numeric",
        "date",
        "categorical",
        "text",
        "sequence",
        "image",
        "audio",
        "mask",
        "raw",
        "label",
        "weight",
        "left out",
    ]
    reason: str = ""


def named_like_an_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name) or re.search(r"[a-z]I[dD]$", name))


def first_request(name: str, head: ColumnSummary, options: ColumnOptions) -> ColumnRequest:
    """What to find out about a candidate, guessed from its first cells."""
    request, stored = ColumnRequest(head.request.position), options.types[name].stored
    if name in options.categorical:
        return request._replace(most_values=options.limits.max_categories)
    if name in options.dates or stored == "date":
        return request._replace(date_format=options.dates.get(name, ISO_DATES))
    if head.words.cells and not head.numbers and is_iso_date(head.words.text):
        return request._replace(date_format=ISO_DATES)
    if name in options.numeric:
        return request
    if head.words.cells or stored == "text":
        return request._replace(most_values=options.limits.max_categories)
    return request._replace(most_values=_ID_VALUES * named_like_an_id(name))


def better_request(name: str, facts: ColumnSummary, options: ColumnOptions) -> ColumnRequest | None:
    """The request to try again with, where the whole column is not what its first cells suggested."""
    request, words = facts.request, facts.words
    counting = ColumnRequest(request.position, options.limits.max_categories)
    if not words.cells or name in options.numeric or name in options.dates or name in options.categorical:
        return None
    if request.date_format:
        return counting if words.cells > facts.numbers else None
    if not facts.numbers and is_iso_date(words.text) and all(map(is_iso_date, facts.values[:100])):
        return ColumnRequest(request.position, date_format=ISO_DATES)
    clearly_stray = _has_few_words(facts) and not _HASH.fullmatch(words.text)
    return None if request == counting or clearly_stray else counting


def role_of(name: str, facts: ColumnSummary, options: ColumnOptions, spelling: Spelling) -> Role:
    named, stored = name in options.named, options.types[name].stored
    if name in options.categorical:
        return Role("categorical")
    if not named and facts.filled == facts.markers.cells and not (stored == "text" and facts.filled):
        return Role("left out", "it is empty")
    if facts.request.date_format:
        return Role("date")
    if facts.request.amount:
        return Role("numeric")
    if name in options.numeric or stored == "number" or (not stored and holds_numbers(facts, spelling)):
        is_id = named_like_an_id(name) and facts.request.most_values and not facts.fractions
        if is_id and not named and facts.numbers > 1 and facts.distinct >= NEARLY_ALL * facts.numbers:
            is_run = facts.high - facts.low + 1 == facts.numbers
            return Role("left out", "it numbers the rows" if is_run else "it looks like an id")
        if is_id and not named and _INDEX.fullmatch(name) and facts.low in (0, 1) and not old_rules():
            return Role("left out", "it is the index that pandas writes")
        return Role("numeric")
    is_prose = len(facts.words.text) > _LONGEST_WORD and " " in facts.words.text
    enough = facts.filled >= (3 if is_prose else FEWEST_TO_JUDGE)
    if not named and enough and facts.distinct > NEARLY_ALL * facts.filled:
        return Role("left out", "its text is nearly all distinct")
    if not named and facts.is_too_long:
        return Role("left out", "its text is too long for categories")
    return Role("categorical")


def holds_numbers(facts: ColumnSummary, spelling: Spelling) -> bool:
    """Whether the column is meant to be numeric, so that any word in it is a fault and not a category."""
    word_cells, first = facts.words.cells, facts.words.text
    if not word_cells:
        return True
    values = list(filterfalse(_core.is_marker, facts.values[:2000]))
    if _HASH.fullmatch(first) and mostly(values, re.compile(f"{_HEX}{{{len(first)}}}").fullmatch):
        return False
    words = [value for value in values if not facts.numbers or spelling.number(value) is None] or [first]
    if mostly(words, lambda word: is_grouped_number(word) or is_amount(word)):
        return True
    if not facts.numbers:
        return False
    if _has_few_words(facts):
        return True
    if any(len(word) > _LONGEST_WORD or "\n" in word for word in words):
        return False
    if word_cells <= 2 and word_cells < facts.numbers:
        return True
    # A few words, however often, among many different numbers are someone's marks for a gap.
    if facts.overflowed:
        return facts.numbers > word_cells and facts.fractions > facts.numbers / 2
    return len(words) <= 3 and (len(values) - len(words) > 10 or facts.fractions > facts.numbers / 2)


def doubts(name: str, facts: ColumnSummary) -> list[str]:
    """Warnings for a column that rowfeed took as categories by itself."""
    column, found = quoted(name), []
    if _may_be_numbers(facts):
        found.append(
            f"Column {column} mixes numbers with text such as {quoted(facts.words.text)}, and is read as "
            f"categories. Pass categorical=[{column}] to say so, or na_values= if the text marks gaps."
        )
    if looks_like_dates(facts):
        found.append(
            f"Column {column} looks like dates or times ({quoted(facts.words.text)}), and is read as "
            "categories. To read it as days, pass its format in dates=, in codes such as %d, %m, %Y and %H."
        )
    if len(facts.values) <= _MOST_COMPARED and (twins := near_twins(facts.values)):
        found.append(
            f"Column {column} has categories that differ only by case or a dot, and they are kept apart: "
            f"{listed(twins[0])}. Mend the file if they are one, or pass categorical=[{column}]."
        )
    spanning = [value for value in facts.values if "\n" in value and _SWALLOWED_ROWS.search(value)]
    if facts.filled >= FEWEST_TO_JUDGE and 0 < len(spanning) <= 2:
        found.append(
            f"Column {column} has a category that spans lines: {quoted(spanning[0])}. If a stray quote took "
            f"in other rows, pass quote=None; if not, pass categorical=[{column}]."
        )
    return found + totals_doubts(name, facts, "categorical")


def totals_doubts(name: str, facts: ColumnSummary, silenced_by: str) -> list[str]:
    """A warning for a column of text that holds a word such as Total."""
    totals = list(filter(TOTAL.fullmatch, facts.values))
    return [
        f"Column {quoted(name)} holds {quoted(total)}. If those rows are totals, remove them from the "
        f"file; if not, pass {silenced_by}=[{quoted(name)}]."
        for total in totals[:1]
    ]


def sequences_advice(left_out: Sequence[str], roles: Mapping[str, Role], facts: TableSummary) -> str:
    """A sentence for those of these columns that hold lists, if any do."""
    lists = [
        quoted(name, None)
        for name in left_out
        if _LISTS.match(roles[name].reason) or (name in facts and facts[name].words.text.startswith("["))
    ]
    return f" Pass sequences=[{', '.join(lists[:8])}] to read lists, padded and with a mask." * bool(lists)


def looks_like_dates(facts: ColumnSummary) -> bool:
    return mostly(facts.values[:100] or [facts.words.text], _DATE.fullmatch)


def counts_rows(facts: ColumnSummary) -> bool:
    """Whether the numbers have just the range, mean and spread of a run such as 1..n."""
    count = facts.numbers
    is_run = count >= FEWEST_TO_JUDGE and facts.high - facts.low + 1 == count
    return is_run and abs(facts.std**2 * 12 / (count**2 - 1) - 1) < 1e-9


def _has_few_words(facts: ColumnSummary) -> bool:
    """Cells such as NA count for neither side: most of a column of categories may be NA."""
    return facts.words.cells <= _STRAY_SHARE * (facts.filled - facts.markers.cells)


def _may_be_numbers(facts: ColumnSummary) -> bool:
    """Whether categories are mostly numbers, or numbers beside a mark such as "-". True/false are none."""
    first = facts.words.text
    if not facts.numbers or not facts.words.cells or _HASH.fullmatch(first):
        return False
    has_digits = facts.overflowed or any(map(_DIGIT.search, facts.values))
    return has_digits and (facts.numbers >= facts.words.cells or not any(map(str.isalnum, first)))


def mostly(values: Sequence[str], test: Callable[[str], object]) -> bool:
    allowed = len(values) - ceil(NEARLY_ALL * len(values))
    return next(islice(filterfalse(test, values), allowed, None), None) is None
