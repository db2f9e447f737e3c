"""`class_weight=` as one weight for each class number."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from rowfeed.data.dataset import Dataset
from rowfeed.errors import listed, quoted
from rowfeed.loader.loader import Loader
from rowfeed.schema.features.target import Label
from rowfeed.train.objective.pixels import pixel_classes, with_ignored

ClassWeight: TypeAlias = Literal["balanced"] | Mapping[Any, float] | Sequence[float] | torch.Tensor

_ROWS_AT_ONCE = 1 << 22
_MASKS_AT_ONCE = 16
_UNNAMED_CLASSES = 1 << 16


def class_weights(given: ClassWeight, classes: Sequence[Label], data: object) -> torch.Tensor:
    """A dict's keys are labels as the file has them, or class numbers. A class left out weighs 1."""
    if isinstance(given, str):
        return _balanced(classes, data)
    if isinstance(given, Mapping):
        weights = _from_mapping(given, classes)
    else:
        weights = torch.as_tensor(given, dtype=torch.float32, device="cpu")
        if classes and len(weights) != len(classes):
            raise ValueError(f"class_weight= has {len(weights)} weights for the classes {listed(classes)}.")
    if not (weights.isfinite() & (weights >= 0)).all():
        raise ValueError(f"class_weight= must hold finite weights of 0 or more, not {given}.")
    return weights


def _from_mapping(given: Mapping[Any, float], classes: Sequence[Label]) -> torch.Tensor:
    weights = torch.ones(len(classes) or _UNNAMED_CLASSES)
    numbers = {label: number for number, label in enumerate(classes)}
    by_label = any(key in numbers for key in given)
    for key, weight in given.items():
        number = numbers.get(key) if by_label else key
        if not (isinstance(number, int | np.integer) and 0 <= number < len(weights)):
            known = f"are {listed(classes)}" if classes else "are numbered from 0"
            raise ValueError(f"class_weight= names the class {quoted(key)}, but the classes {known}.")
        weights[int(number)] = float(weight)
    return weights


def _balanced(classes: Sequence[Label], data: object) -> torch.Tensor:
    if not (classes and isinstance(data, Dataset)):
        raise ValueError(
            'class_weight="balanced" counts the classes, which needs a Dataset with task="classification". '
            "Pass the weights as a dict instead."
        )
    counts = np.zeros(len(classes))
    for labels in _labels(data, len(classes)):
        counts += np.bincount(labels.ravel(), minlength=len(classes))
    return torch.tensor(counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1), dtype=torch.float32)


def _labels(data: Dataset, classes: int) -> Iterator[NDArray[Any]]:
    """Those of all rows, or of all pixels that count."""
    if not data.schema.mask:
        for start in range(0, len(data), _ROWS_AT_ONCE):
            yield data.subset(slice(start, start + _ROWS_AT_ONCE)).labels
        return
    with Loader.for_evaluation(data, _MASKS_AT_ONCE, rank=0, world_size=1) as loader:
        for batch in loader:
            y = with_ignored(pixel_classes(batch[1]), classes, None).numpy()
            yield y[y >= 0]
