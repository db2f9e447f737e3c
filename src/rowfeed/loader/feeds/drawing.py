"""From a user's `balance=` or `weights=` to a way of drawing rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowfeed.data.dataset import Dataset
from rowfeed.errors import WrongKind, counted, listed, quoted
from rowfeed.order.sampling import ByClass, ByWeight, Sampling


def by_weight(data: Dataset, weights: ArrayLike) -> Sampling:
    try:
        values = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        raise WrongKind(f"weights= must be a number for each row, not {type(weights).__name__}.") from None
    if values.shape != (len(data),):
        raise ValueError(
            f"weights= needs one number for each of the {counted(len(data), 'row')}, not an array of shape "
            f"{values.shape}. For a share for each class, pass balance= a dict."
        )
    _check_amounts("weights", values)
    return ByWeight(values)


def by_class(data: Dataset, balance: bool | Mapping[Any, float]) -> Sampling:
    names, classes = _classes(data)
    present = np.zeros(len(names), np.bool_)
    present[classes] = True
    shares = _shares(balance, names, present) if isinstance(balance, Mapping) else present.astype(np.float64)
    return ByClass(classes, shares)


def _classes(data: Dataset) -> tuple[list[Any], NDArray[Any]]:
    """The classes as the user knows them, and each row's class number in the smallest type."""
    schema = data.schema
    if schema.task not in ("classification", None):
        raise ValueError(
            f"balance= needs classes, but the task is {quoted(schema.task)}. Open the data with "
            'task="classification", or pass weights= with a number for each row.'
        )
    if schema.classes:
        # Not `data.labels`, which would keep eight bytes a row for good.
        names, labels = schema.classes, data.read_labels()
    else:
        given = data.labels
        if given.size != len(data) or (given.dtype.kind == "f" and (given % 1).any()):
            raise ValueError("balance= needs one class for each row. For other labels, pass weights=.")
        distinct, labels = np.unique(given.ravel(), return_inverse=True)
        names = distinct.tolist()
    return names, labels.astype(np.min_scalar_type(len(names)))


def _shares(balance: Mapping[Any, Any], names: list[Any], present: NDArray[np.bool_]) -> NDArray[np.float64]:
    numbers = {name: number for number, name in enumerate(names)}
    if not set(balance) <= set(numbers) and all(isinstance(name, str) for name in names):
        numbers |= {number: number for number in range(len(names))}
    shares = np.full(len(names), np.nan)
    for name, share in balance.items():
        if name not in numbers:
            raise ValueError(f"balance= names the class {quoted(name)}, but the classes are {listed(names)}.")
        if share and not present[numbers[name]]:
            raise ValueError(f"balance= gives the class {quoted(name)} a share, but no row has that class.")
        shares[numbers[name]] = share
    if forgotten := [names[number] for number in np.flatnonzero(np.isnan(shares) & present)]:
        raise ValueError(f"balance= gives no share to {listed(forgotten)}. To leave a class out, give it 0.")
    shares[np.isnan(shares)] = 0
    _check_amounts("balance", shares)
    return shares


def _check_amounts(option: str, amounts: NDArray[np.float64]) -> None:
    if len(wrong := amounts[~(np.isfinite(amounts) & (amounts >= 0))]):
        raise ValueError(f"{option}= takes finite numbers that are not negative, not {wrong[0]}.")
    if not amounts.any():
        raise ValueError(f"{option}= has no number above 0, so there is nothing to draw.")
