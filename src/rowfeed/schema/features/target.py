"""Which task a label stands for, and how its classes are numbered."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from rowfeed.arrays import Field
from rowfeed.errors import DataError, check_choice, listed, quoted, warn
from rowfeed.schema.parts import Label, Target, Task

MOST_IMPLIED_CLASSES = 100
MOST_DOUBTFUL_VALUES = 20


def implied_task(name: str, distinct: Sequence[float] | None, tell: Callable[[str], None] = warn) -> Task:
    """The task of a numeric label, given its sorted values, or None where they are too many to keep."""
    if distinct is None or len(distinct) > MOST_IMPLIED_CLASSES:
        return "regression"
    if list(distinct) == list(range(len(distinct))):
        return "classification"
    if len(distinct) <= MOST_DOUBTFUL_VALUES and all(float(value).is_integer() for value in distinct):
        tell(
            f"The label {quoted(name)} holds only the whole numbers {listed([int(v) for v in distinct])}, "
            'and is read as a regression target. Pass task="classification" if they are classes, or '
            'task="regression" to say that they are amounts.'
        )
    return "regression"


def plain_number(value: float) -> int | float:
    return int(value) if float(value).is_integer() else float(value)


def describe_labels(name: str, labels: NDArray[Any], task: Task | None = None) -> Target:
    """The target for labels that come as one array, of shape `[N]`, `[N, 1]` or `[N, K]`."""
    check_choice("task", task, (None, *get_args(Task)))
    labels = _by_column(labels)
    if labels.dtype.kind == "U":
        if labels.shape[1] > 1 or task not in (None, "classification"):
            raise DataError('these labels are text, which suits only task="classification".', column=name)
        return Target((name,), "classification", tuple(np.unique(labels).tolist()))
    _check_finite(name, labels, None)
    if labels.shape[1] == 1 and task in (None, "classification"):
        distinct = np.unique(labels).astype(np.float64).tolist()
        if (task or implied_task(name, distinct)) == "classification":
            classes: list[Label] = [bool(v) if labels.dtype == bool else plain_number(v) for v in distinct]
            return Target((name,), "classification", tuple(classes), tuple(distinct))
    if task == "classification":
        raise DataError(
            f'each row has {labels.shape[1]} labels, and task="classification" takes one. Pass '
            'task="multilabel" for 0/1 columns, or store class numbers.',
            column=name,
        )
    names = (name,) if labels.shape[1] == 1 else tuple(f"{name}[{k}]" for k in range(labels.shape[1]))
    if task == "multilabel":
        return Target(names, task)
    mean, std = labels.mean(axis=0, dtype=np.float64), labels.std(axis=0, dtype=np.float64)
    return Target(names, "regression", mean=tuple(mean.tolist()), std=tuple(np.where(std, std, 1).tolist()))


def encode_labels(target: Target, labels: NDArray[Any], path: str | None = None) -> NDArray[Any]:
    """`y` for all of `labels`: class numbers as int64, anything else as float32."""
    labels, name = _by_column(labels), target.names[0]
    if labels.shape[1] != len(target.names):
        raise DataError(f"expected {len(target.names)} labels a row, found {labels.shape[1]}.", path=path)
    if target.task == "classification":
        by_value = bool(target.class_values) and labels.dtype.kind != "U"
        known = target.class_values if by_value else [str(label) for label in target.classes]
        numbers: dict[Any, int] = {label: number for number, label in enumerate(known)}
        distinct, first, inverse = np.unique(labels[:, 0], return_index=True, return_inverse=True)
        keys = distinct.tolist() if by_value else [str(label) for label in distinct.tolist()]
        for key, row in zip(keys, first, strict=True):
            if key not in numbers:
                raise DataError(unseen_label(key, target), path=path, row=int(row), column=name)
        return np.array([numbers[key] for key in keys], np.int64)[inverse]
    if labels.dtype.kind == "U":
        raise DataError(f"these labels are text, and the task is {target.task}.", path=path, column=name)
    with np.errstate(over="ignore"):
        values = labels.astype(np.float32)
    _check_finite(name, values, path)
    if target.task == "multilabel" and ((values < 0) | (values > 1)).any():
        raise DataError('task="multilabel" needs labels from 0 to 1.', path=path, column=name)
    return values if y_shape(target) else values[:, 0]


def y_shape(target: Target) -> tuple[int, ...]:
    """The shape of one row's `y`."""
    return (len(target.names),) if len(target.names) > 1 or target.task == "multilabel" else ()


def y_field(target: Target) -> Field:
    return Field(np.dtype(np.int64 if target.task == "classification" else np.float32), y_shape(target))


def unseen_label(label: object, target: Target) -> str:
    return f"the label {quoted(label)} is not one of the known classes: {listed(target.classes)}."


def _by_column(labels: NDArray[Any]) -> NDArray[Any]:
    labels = np.asarray(labels)
    if labels.dtype.kind == "O":
        labels = np.array([v.decode() if isinstance(v, bytes) else v for v in labels.flat]).reshape(
            labels.shape
        )
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels, "utf-8")
    return labels.reshape(len(labels), -1)


def _check_finite(name: str, labels: NDArray[Any], path: str | None) -> None:
    if labels.dtype.kind not in "biuf":
        raise DataError(f"labels must be numbers or text, not {labels.dtype}.", path=path, column=name)
    bad = np.flatnonzero(~np.isfinite(labels).all(axis=1))
    if len(bad):
        raise DataError("the label is missing or infinite.", path=path, row=int(bad[0]), column=name)
