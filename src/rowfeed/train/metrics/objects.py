"""What a torchmetrics object is made of, and which ones can give no figure of an epoch.

Classes are told by their names, so that torchmetrics need not be imported.
"""

import inspect
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

import numpy as np
from torch import nn

from rowfeed.errors import quoted

# These give their inputs, as they are, to the metrics inside them.
_PASSING = ("CompositionalMetric", "ClasswiseWrapper", "MinMaxMetric")
_SCALARS = frozenset({bool, int, float, str, type(None), *np.sctypeDict.values()})
_CURVES = ("torchmetrics.classification.roc", "torchmetrics.classification.precision_recall_curve")


def is_a(metric: object, *names: str) -> bool:
    """Whether it derives from a class of torchmetrics' with one of these names."""
    kinds = type(metric).__mro__
    return any(kind.__name__ in names and kind.__module__.startswith("torchmetrics.") for kind in kinds)


def is_binary(metric: object) -> bool:
    return any(kind.__name__.startswith("Binary") for kind in type(metric).__mro__)


def package_of(metric: Any, method: str = "update") -> str | None:
    """The part of torchmetrics that defines this method, such as "regression", or None for a user's."""
    library, _, rest = getattr(type(metric), method).__module__.partition(".")
    return str(rest.partition(".")[0]) if library == "torchmetrics" else None


def is_wrapper(metric: Any) -> bool:
    """Whether it is one of torchmetrics' wrappers or compositions."""
    return package_of(metric) in ("wrappers", "metric")


def parts_of(metric: Any) -> dict[str, Any]:
    """The metric and all those inside it, each once, by paths that are empty or end in a dot."""
    parts, seen, waiting = {}, set(), [("", metric)]
    while waiting:
        path, part = waiting.pop(0)
        if id(part) not in seen:
            seen.add(id(part))
            if is_a(part, "Metric"):
                parts[path] = part
            waiting += [(f"{path}{name}.", child) for name, child in _children(part)]
    return parts


def receivers(metric: Any) -> list[Any]:
    """The parts to be updated. Each can so have its own form of the batch, and one used twice counts once."""
    if not (is_a(metric, *_PASSING) and package_of(metric)):
        return [metric]
    inner = (part for child in metric.children() for part in receivers(child))
    return list({id(part): part for part in inner}.values())


def innermost(metric: Any) -> list[Any]:
    """The metrics that a batch ends in, through torchmetrics' wrappers. A user's own is not looked into."""
    if is_a(metric, "Metric") and not is_wrapper(metric):
        return [metric]
    return [part for child in nn.Module.children(metric) for part in innermost(child)]


def wrappers_of(metric: Any) -> list[Any]:
    """What a batch passes through on its way to the `innermost` metrics."""
    if is_a(metric, "Metric") and not is_wrapper(metric):
        return []
    return [metric, *(part for child in nn.Module.children(metric) for part in wrappers_of(child))]


def is_plain(values: Collection[Any]) -> bool:
    """Whether they are all scalars, or all in lists and tuples to one depth. It is quick for millions."""
    while (kinds := set(map(type, values))) and kinds <= {list, tuple}:
        values = list(chain.from_iterable(values))
    return kinds <= _SCALARS


def check_object(name: str, metric: Any) -> None:
    named = f"The metric {quoted(name)}"
    for part in receivers(metric):
        if is_a(part, "Running"):
            raise TypeError(
                f"{named} is a {type(part).__name__}, which sees only the last few batches, and a figure is "
                "of a whole epoch. Pass the metric itself, without Running."
            )
        if is_a(part, "MultitaskWrapper") and package_of(part):
            raise TypeError(
                f"{named} is a MultitaskWrapper, which takes dicts, and a metric gets one output. Pass the "
                "metrics of that output themselves."
            )
    for part in innermost(metric):
        kind, package = type(part).__name__, package_of(part)
        if package == "segmentation":
            raise TypeError(
                f'{kind} cannot leave out ignored pixels. Pass "iou" or "dice", or one of '
                "torchmetrics.classification, such as MulticlassJaccardIndex, to which each pixel is a row."
            )
        is_of_text = package == "text" and not is_a(part, "Perplexity")
        if package in ("aggregation", "retrieval") or is_of_text or not _takes_two(part):
            raise TypeError(
                f"{named} is given outputs and labels, and {kind} takes other things. Pass a subclass whose "
                "update(preds, target) gives it those, or return the number in the dict of a step=."
            )
    # By where `compute` is defined, as the areas under these curves derive from them.
    if type(metric).compute.__module__ in _CURVES and metric.thresholds is None:
        raise TypeError(
            f"{named} is a curve with a point for each distinct output, so its figures would differ from "
            f'epoch to epoch. Give {type(metric).__name__} thresholds=, or pass "auc" or "average_precision".'
        )


def _takes_two(metric: Any) -> bool:
    try:
        inspect.signature(type(metric).update).bind(metric, None, None)
    except TypeError:
        return False
    return True


def _children(holder: Any) -> Iterator[tuple[Any, Any]]:
    """Also those in plain lists and dicts, which torch does not see."""
    if isinstance(holder, nn.Module):
        held = {name: value for name, value in vars(holder).items() if name != "_modules"}
        pairs: Any = (holder._modules | held).items()
    elif is_plain(holder.values() if isinstance(holder, dict) else holder):
        pairs = ()
    else:
        pairs = holder.items() if isinstance(holder, dict) else enumerate(holder)
    return ((name, value) for name, value in pairs if isinstance(value, nn.Module | dict | list | tuple))
