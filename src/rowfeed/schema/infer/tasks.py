"""Whether a label's numbers are classes or amounts, where `task=` does not say."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rowfeed.errors import listed
from rowfeed.schema.features.target import Task

_MOST_IMPLIED_CLASSES = 100
_MOST_DOUBTFUL_VALUES = 20
_MOST_SURE_CLASSES = 10
_UNEVEN = 10  # times the rows of the rarest value, in the commonest
_LEAST_REPEATS = 2  # rows for each value, on average


class ImpliedTask(NamedTuple):
    """`doubt` goes on from "The label ...", and is empty if there is none."""

    task: Task
    doubt: str = ""


def repeats(rows: Mapping[Any, int]) -> bool:
    """Whether values recur as classes do, given the rows of each."""
    return sum(rows.values()) >= _LEAST_REPEATS * len(rows)


def implied_task(rows: Mapping[float, int], *, as_text: bool, as_integers: bool) -> ImpliedTask:
    """`rows` counts each value, and is empty where they are too many to keep.

    The numbers may be stored `as_text`, or `as_integers` beside pictures or tensors, whose classes are
    numbered from 0 however many they are.
    """
    values = sorted(rows)
    is_numbered = values and values == list(range(len(values)))
    if is_numbered and (len(values) <= _MOST_IMPLIED_CLASSES or (as_integers and repeats(rows))):
        if len(values) <= _MOST_SURE_CLASSES or max(rows.values()) <= _UNEVEN * min(rows.values()):
            return ImpliedTask("classification")
        return ImpliedTask(
            "classification",
            f"holds the whole numbers from 0 to {len(values) - 1:,}, and is read as {len(values):,} "
            'classes, of which some are rare. Pass task="regression" if they are amounts, or '
            'task="classification" to say that they are classes.',
        )
    if _may_be_classes(rows, values):
        held = f"only the whole numbers {listed([int(value) for value in values])}"
    elif as_text:
        held = "numbers that are stored as text"
    else:
        return ImpliedTask("regression")
    return ImpliedTask(
        "regression",
        f'holds {held}, and is read as a regression target. Pass task="classification" if they are classes, '
        'or task="regression" to say that they are amounts.',
    )


def _may_be_classes(rows: Mapping[float, int], values: list[float]) -> bool:
    """Many classes are numbered in a run, in which a few may be absent. Prices are spread thinly."""
    if not values or any(value % 1 for value in values):
        return False
    if len(values) <= _MOST_DOUBTFUL_VALUES:
        return True
    is_run = 2 * len(values) > values[-1] - values[0]
    return repeats(rows) and (len(values) <= _MOST_IMPLIED_CLASSES or is_run)
