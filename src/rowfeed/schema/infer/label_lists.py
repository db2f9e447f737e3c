"""What the lists in a `task="multilabel"` column mean: every label's value, or the tags that apply."""

from collections import Counter
from dataclasses import replace

from rowfeed import _core
from rowfeed.compat import old_rules
from rowfeed.errors import DataError
from rowfeed.schema.features.label_lists import LabelLists, is_bracketed, items_of, tag_of
from rowfeed.schema.features.target import Label
from rowfeed.schema.infer.options import MOST_CLASSES, ColumnOptions
from rowfeed.schema.summaries import ColumnSummary
from rowfeed.schema.values import Spelling

_SEPARATORS = "|;,"
_MOST_UNUSED_NUMBERS = 100
_STRAY_SHARE = 0.05


def label_lists(options: ColumnOptions, column: ColumnSummary) -> LabelLists | None:
    """None unless the cells are lists."""
    if old_rules() or options.label_map or not column.words.cells:
        return None
    if _is_one_label(column) and not options.classes:
        return None
    (name,) = options.labels
    if not (column.has_values or options.classes):
        raise DataError(
            f"the label has over {MOST_CLASSES:,} different lists. Pass classes= to name its labels.",
            column=name,
        )
    counted = zip(column.values or [column.words.text], column.counts or [1], strict=True)
    cells = {cell: rows for cell, rows in counted if not _core.is_marker(cell)}
    separator = _separator([cell for cell in cells if not is_bracketed(cell)], options.classes)
    lists = [(items_of(cell, separator), rows) for cell, rows in cells.items()]
    if not (options.classes or any(map(is_bracketed, cells)) or any(items[1:] for items, _ in lists)):
        return None
    target = LabelLists((name,), "multilabel", separator=separator, gaps=options.na_values)
    if (width := _width_of_values(lists)) and len(options.classes) in (0, width):
        return replace(target, width=width)
    seen = {tag_of(item) for items, _ in lists for item in items}
    tags = options.classes or _tags(seen)
    if not 0 < len(tags) <= MOST_CLASSES:
        raise DataError(
            f"the label's lists hold {len(tags):,} different tags, and there may be from 1 to "
            f"{MOST_CLASSES:,}. Check label=.",
            column=name,
        )
    are_names = all(Spelling().number(str(tag)) is None for tag in tags)
    are_numbered = are_names and 2 * sum(isinstance(tag, int) for tag in seen) > len(seen)
    return replace(target, width=len(tags), tags=tags, are_numbered=are_numbered)


def _is_one_label(column: ColumnSummary) -> bool:
    """Words among zeros and ones are bad rows, and so are lists of numbers if they are very few."""
    most_words = column.numbers * (1 if any(map(str.isalpha, column.words.text)) else _STRAY_SHARE)
    return column.words.cells < most_words and 0 <= column.low <= column.high <= 1


def _separator(cells: list[str], classes: tuple[Label, ...]) -> str:
    """Of cells without brackets. A space may also lie within a name, as in "Film Noir"."""
    names, text = "".join(map(str, classes)), "".join(cells)
    if not cells:
        return ""
    if marks := [mark for mark in _SEPARATORS if mark in text and mark not in names]:
        return marks[0]
    words = Counter(word for cell in cells for word in set(cell.split()))
    are_tags = classes or max(words.values(), default=0) > 1 or not any(map(str.isalpha, text))
    return " " if are_tags and " " not in names else _SEPARATORS[0]


def _width_of_values(lists: list[tuple[list[str], int]]) -> int:
    """Their usual length, or 0 if they are tags, which neither repeat within a list nor have fractions."""
    lengths, unlike_tags, are_shares = Counter[int](), 0, True
    for items, rows in lists:
        values = {Spelling().number(item) for item in items}
        lengths[len(items)] += rows
        if all(value is not None and 0 <= value <= 1 for value in values):
            unlike_tags += rows * (len(values) < len(items) or not values <= {0, 1})
        else:
            are_shares = False
    are_values = 2 * unlike_tags > lengths.total() or (are_shares and (unlike_tags or len(lengths) == 1))
    return lengths.most_common(1)[0][0] if are_values else 0


def _tags(seen: set[Label]) -> tuple[Label, ...]:
    """Small whole numbers are places in `y`, whether or not each of them occurs."""
    numbers = sorted(tag for tag in seen if isinstance(tag, int))
    if len(numbers) < len(seen) or not seen:
        return tuple(sorted(seen, key=str))
    are_places = numbers[0] >= 0 and numbers[-1] < 2 * len(numbers) + _MOST_UNUSED_NUMBERS
    return tuple(range(numbers[-1] + 1) if are_places else numbers)
