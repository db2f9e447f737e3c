"""A table's target, from the summary of its label columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from math import inf, isfinite
from typing import TypeAlias

import numpy as np

from rowfeed import _core
from rowfeed.compat import old_rules
from rowfeed.errors import DataError, counted, listed, quoted
from rowfeed.schema.features.label_lists import is_bracketed
from rowfeed.schema.features.target import Label, Target
from rowfeed.schema.infer.label_lists import label_lists
from rowfeed.schema.infer.options import MOST_CLASSES, ColumnOptions
from rowfeed.schema.infer.roles import FEWEST_TO_JUDGE, NEARLY_ALL, holds_numbers
from rowfeed.schema.infer.tasks import implied_task, repeats
from rowfeed.schema.naming import near_twins
from rowfeed.schema.summaries import ColumnRequest, ColumnSummary, TableSummary
from rowfeed.schema.values import EXACT_WHOLE, Spelling

_WHOLE = re.compile(r"0|-?[1-9]\d*")
_PADDED = re.compile(r"0\d+")
_MOST_SURE_CODES = 100
Tell: TypeAlias = Callable[[str], None]  # takes a warning


@dataclass
class _Seen:
    """One label after `label_map`: its first spelling, its value if it has one, and its rows."""

    text: str
    value: float | None
    rows: int
    first_row: int


def label_request(head: ColumnSummary, options: ColumnOptions) -> ColumnRequest:
    """Values are counted unless the label is plainly an amount."""
    plain = len(options.labels) > 1 or options.task == "regression"
    may_be_codes = options.label_type.stored == "text" and not old_rules()
    plain = plain or bool(head.fractions and not (options.task or options.classes or may_be_codes))
    most_values = 0 if plain and not options.label_map else options.most_classes
    return ColumnRequest(head.request.position, most_values)


def table_target(
    options: ColumnOptions, facts: TableSummary, spelling: Spelling, tell: Tell, as_integers: bool = False
) -> Target:
    """`as_integers` is for a label that is stored so beside pictures or tensors."""
    names, task = tuple(options.labels), options.task or ("classification" if options.classes else None)
    target = Target(names, "regression", label_map=tuple(options.label_map.items()))
    if task == "multilabel":
        lists = label_lists(options, facts[names[0]]) if len(names) == 1 else None
        return lists or replace(target, task=task)
    if len(names) > 1 and task == "classification":
        raise ValueError(
            f'task="classification" takes one label, not {len(names)}. For 0/1 columns, pass '
            'task="multilabel".'
        )
    if task == "classification" and (named := _named_classes(options, facts[names[0]], tell)):
        return named
    seen = [_labels(facts[name], options.label_map, spelling) for name in names]
    if len(names) == 1 and task != "regression":
        name, column, labels = names[0], facts[names[0]], seen[0]
        stored, is_meant = options.label_type.stored, task is not None
        numeric = _is_numeric(column, labels, options.label_map, spelling, forgiving=not is_meant)
        # The only words in a column of numbers stand for lists of the wrong length.
        numeric |= stored == "number" and not (options.label_map or old_rules())
        are_codes = numeric and stored == "text" and _are_codes(labels, is_meant)
        if numeric and not (is_meant or are_codes):
            as_text = stored == "text" and not options.label_map and name not in options.numeric
            task, doubt = implied_task(_rows_by_value(labels), as_text=as_text, as_integers=as_integers)
            if doubt:
                tell(f"The label {quoted(name)} {doubt}")
        if task != "regression":
            _check_not_too_many(name, column, labels, numeric or bool(options.classes))
            if are_codes and not options.classes:
                labels, numeric = [label for label in labels if not _core.is_marker(label.text)], False
            classes, values = _classes(options.classes, labels, numeric)
            _doubt_classes(name, classes, tell)
            if not is_meant:
                _doubt_lists(name, classes, tell)
            if values and not options.classes:
                _doubt_spellings(name, labels, tell)
            return replace(target, task="classification", classes=classes, class_values=values)
    moments = [_moments(facts[name], labels) for name, labels in zip(names, seen, strict=True)]
    return replace(target, mean=tuple(m for m, _ in moments), std=tuple(s or 1.0 for _, s in moments))


def _named_classes(options: ColumnOptions, column: ColumnSummary, tell: Tell) -> Target | None:
    """The target of a label that the file says is classes, unless `classes=` names them otherwise."""
    kind, label_map, (name,) = options.label_type, options.label_map, options.labels
    is_numbered = kind.stored == "number"
    if options.classes:
        if not is_numbered or {*options.classes}.isdisjoint(kind.classes):
            return None
    elif not (kind.classes or kind.stored == "name"):
        return None
    renamed = [label_map.get(str(label), label) for label in kind.classes or column.values]
    if not is_numbered:
        classes: tuple[Label, ...] = tuple(dict.fromkeys(renamed if kind.classes else sorted(renamed)))
        _doubt_classes(name, classes, tell)
        return Target((name,), "classification", classes, label_map=tuple(label_map.items()))
    if not (label_map or options.classes):
        return Target((name,), "classification", kind.classes, tuple(map(float, range(len(renamed)))))
    renamed = [label_map.get(str(number), label) for number, label in enumerate(renamed)]
    label_map = label_map | {str(number): str(label) for number, label in enumerate(renamed)}
    classes = options.classes or tuple(dict.fromkeys(renamed))
    return Target((name,), "classification", classes, label_map=tuple(label_map.items()))


def lone_classes(target: Target, facts: TableSummary, spelling: Spelling) -> list[tuple[str, int]]:
    """The classes that have one row, each with that row."""
    if target.task != "classification":
        return []
    labels = _labels(facts[target.names[0]], dict(target.label_map), spelling, bool(target.class_values))
    return [(label.text, label.first_row) for label in labels if label.rows == 1]


def _is_numeric(
    column: ColumnSummary, labels: list[_Seen], label_map: dict[str, str], spelling: Spelling, forgiving: bool
) -> bool:
    """If `forgiving`, a few stray words are bad rows and not classes, unless `label_map` made them."""
    words = [label.text for label in labels if label.value is None and not _core.is_marker(label.text)]
    if not (words if column.has_values else column.words.cells):
        return True
    has_new_words = not {*words}.isdisjoint(label_map.values())
    has_numbers = not label_map or any(label.value is not None for label in labels)
    return forgiving and has_numbers and not has_new_words and holds_numbers(column, spelling)


def _labels(
    column: ColumnSummary, label_map: dict[str, str], spelling: Spelling, by_value: bool = False
) -> list[_Seen]:
    number = Spelling().number
    renamed = {value: new for old, new in label_map.items() if (value := number(old)) is not None}
    renamed = {value: new for value, new in renamed.items() if abs(value) < EXACT_WHOLE}
    seen: dict[object, _Seen] = {}
    for text, rows, first_row in zip(column.values, column.counts, column.first_rows, strict=True):
        value = spelling.number(text)
        if (new := label_map.get(text, renamed.get(value) if value is not None else None)) is not None:
            text, value = new, number(new)
        seen.setdefault(value if by_value else text, _Seen(text, value, 0, first_row)).rows += rows
    return list(seen.values())


def _numbers(labels: list[_Seen]) -> Iterable[tuple[_Seen, float]]:
    return ((label, label.value) for label in labels if label.value is not None and isfinite(label.value))


def _rows_by_value(labels: list[_Seen]) -> dict[float, int]:
    rows: dict[float, int] = Counter()
    for label, value in _numbers(labels):
        rows[int(label.text) if _is_long_id(label.text, value) else value] += label.rows
    return rows


def _is_long_id(text: str, value: float | None) -> bool:
    """Whether it has more digits than a double holds, so that only its text tells it from its neighbours."""
    is_long = value is not None and EXACT_WHOLE <= abs(value) < inf
    return is_long and bool(_WHOLE.fullmatch(text)) and not old_rules()


def _spelled_twice(labels: list[_Seen]) -> list[str]:
    """Two codes that are one number, as 3.1 and 3.10 are, or 7 and 007. 1 and 1.0 are one code."""
    spellings: dict[float, str] = {}
    for label, value in _numbers(labels):
        pair = [spellings.setdefault(value, label.text), label.text]
        if pair[0] != pair[1] and (value % 1 or any(map(_PADDED.fullmatch, pair))):
            return pair
    return []


def doubt_codes(name: str, cells: Sequence[str], spelling: Spelling) -> str:
    """From the first `cells` of a label with fractions, whose values are not counted."""
    rows = Counter(cells)
    pair = _spelled_twice([_Seen(cell, spelling.number(cell), count, 0) for cell, count in rows.items()])
    if not (pair and repeats(rows)):
        return ""
    return (
        f"The label {quoted(name)} has {listed(pair)}, which are read as one amount. If they are codes, pass "
        'classes= with all of them as text. Pass task="regression" to say that they are amounts.'
    )


def _are_codes(labels: list[_Seen], is_meant: bool) -> bool:
    """Whether numbers that are stored as text would lose their meaning with their spelling."""
    if old_rules() or not (is_meant or repeats({label.text: label.rows for label in labels})):
        return False
    is_run = sorted(rows := _rows_by_value(labels)) == list(range(len(rows)))
    has_padding = any(_PADDED.fullmatch(label.text) for label in labels)
    # Among many numbers, 9.9 and 9.90 may as well be prices from two sources.
    are_few = is_meant or has_padding or len(labels) <= _MOST_SURE_CODES
    return bool(are_few and _spelled_twice(labels)) or (has_padding and not (is_meant or is_run))


def _classes(
    given: tuple[Label, ...], labels: list[_Seen], numeric: bool
) -> tuple[tuple[Label, ...], tuple[float, ...]]:
    """The classes, and the value of each unless they go by their text."""
    values = [Spelling().number(str(label)) for label in given]
    if given and None not in values:
        are_merged = len(set(values)) < len(values) and not old_rules()
        by_text = are_merged or any(map(_is_long_id, map(str, given), values))
        return given, () if by_text else tuple(value for value in values if value is not None)
    if given:
        named = {str(label) for label in given}
        by_number = sum(label.rows for label in labels if label.value is not None and label.text not in named)
        are_numbered = 2 * by_number > sum(label.rows for label in labels)
        return given, tuple(map(float, range(len(given)))) if are_numbered else ()
    if not numeric:
        return tuple(sorted(label.text for label in labels)), ()
    if any(_is_long_id(label.text, label.value) for label in labels):
        exact = sorted(
            (Decimal(s.text if _WHOLE.fullmatch(s.text) else v), s.text) for s, v in _numbers(labels)
        )
        return tuple(int(text) if _WHOLE.fullmatch(text) else text for _, text in exact), ()
    spelled = {value: label.text for label, value in _numbers(labels[::-1])}
    distinct = sorted(spelled)
    return tuple(_as_written(spelled[value], value) for value in distinct), tuple(distinct)


def _as_written(text: str, value: float) -> Label:
    if text.isalpha() or (len(text) > 1 and text.isdigit() and text.startswith("0")):
        return text
    return value if text == repr(value) else int(value) if value.is_integer() else value


def _moments(column: ColumnSummary, labels: list[_Seen]) -> tuple[float, float]:
    numbers = np.array([(value, label.rows) for label, value in _numbers(labels)])
    if not len(numbers):
        return column.mean, column.std
    values, rows = numbers.T
    mean = np.average(values, weights=rows)
    return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=rows)))


def _check_not_too_many(name: str, column: ColumnSummary, labels: list[_Seen], meant: bool) -> None:
    distinct = len(labels) if column.has_values else column.distinct
    nearly_all = column.filled >= FEWEST_TO_JUDGE and distinct > NEARLY_ALL * column.filled
    if column.overflowed or (nearly_all and not meant):
        raise DataError(
            f"the label has {'about ' * column.overflowed}{distinct:,} distinct values in "
            f"{counted(column.filled, 'row')}, such as {quoted(column.words.text or column.low)}, so "
            f"they are not classes (of which there may be {MOST_CLASSES:,}). Check label=.",
            column=name,
        )


def _doubt_spellings(name: str, labels: list[_Seen], tell: Tell) -> None:
    """Classes that are numbers go by value, which is wrong for codes such as 3.1 and 3.10."""
    if pair := _spelled_twice(labels):
        tell(
            f"The label {quoted(name)} has {listed(pair)}, which are one number and so one class. If they "
            "are two, pass classes= with all the classes as text. If they are one, pass label_map= to say so."
        )


def _doubt_lists(name: str, classes: tuple[Label, ...], tell: Tell) -> None:
    cells = [str(label) for label in classes]
    are_lists = all(is_bracketed(cell) and '":' not in cell for cell in cells)
    if are_lists and any("," in cell or " " in cell for cell in cells):
        tell(
            f"The label {quoted(name)} holds lists such as {quoted(cells[0])}, and each list is read as one "
            'class. Pass task="multilabel" to read the labels in them, or task="classification" to say that '
            "they are classes."
        )


def _doubt_classes(name: str, classes: tuple[Label, ...], tell: Tell) -> None:
    words = [label for label in classes if isinstance(label, str)]
    if twins := near_twins(words):
        tell(
            f"The label {quoted(name)} has classes that differ only by case or a dot: {listed(twins[0])}. "
            "Pass label_map= if they are one class."
        )
    if markers := [word for word in words if _core.is_marker(word) and word.lower() != "none"]:
        tell(
            f"The label {quoted(name)} has the class {quoted(markers[0])}. If that marks a missing label, "
            f'pass na_values=[{quoted(markers[0])}] and on_error="skip".'
        )
