"""What a user's loss divided by, if anything, as its recorded calls show."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from rowfeed.schema.features.feature import IGNORED
from rowfeed.train.objective.recording import Call, Recording

_DIVISIONS = ("div", "truediv", "true_divide")
_LINEAR = {"add", "radd", "sub", "rsub", "neg", "mul", "rmul", "float", "to", "squeeze", *_DIVISIONS}
_SIZES = ("len", "size", "shape", "numel", "item", "int", "tolist")


def is_sum(recording: Recording, labels: Tensor | None = None) -> bool:
    """Whether the loss would be twice as large if each row came twice. `labels` replace the recorded ones."""
    if not any(map(_sums, recording.calls)):
        return False
    calls, rows = list(_with_counts_doubled(recording)), len(recording.y)
    given = recording.output, recording.y if labels is None else labels
    output, y = (torch.cat([part.detach()] * 2) for part in given)
    once = recording.result.item() if labels is None else recording.replayed(*given)
    twice = recording.replayed(output, y, calls)
    if not math.isnan(twice):
        return abs(twice - 2 * once) < abs(twice - once)
    # The calls hold the batch's size somewhere. So only a plain sum, of something for each row, is one.
    ends = [call for call in _last_calls(recording) if call.name not in _LINEAR]
    is_scaled = recording.has(*_DIVISIONS) or any(
        new is not old for new, old in zip(calls, recording.calls, strict=True)
    )
    return (
        bool(ends)
        and not is_scaled
        and all(_sums(end) and end.tensors[0].numel() % rows == 0 for end in ends)
    )


def divisor(recording: Recording) -> float | Tensor | None:
    """What the first of the loss's terms is a mean of, or None where that does not show."""
    divided_by: float | Tensor | None = None
    for call in _last_calls(recording):
        if call.name in _DIVISIONS:
            by = call.arguments[1]
            is_count = not isinstance(by, Tensor) or (
                by.numel() == 1 and id(by) not in recording.made_from(recording.output)
            )
            divided_by = by if is_count else None
        elif _sums(call):
            return divided_by
        elif call.name not in _LINEAR:
            return _count(call)
    return None


def _count(call: Call) -> float | Tensor | None:
    reduction = call.keywords.get("reduction")
    if reduction == "batchmean":
        return len(call.tensors[0])
    if reduction == "mean" and "ignore_index" in call.keywords:
        target, ignored, weights = (
            call.tensors[-1],
            call.keywords["ignore_index"],
            call.keywords.get("weight"),
        )
        if target.is_floating_point():
            return target.numel() // target.shape[1]
        counts = target != (IGNORED if ignored is None else ignored)
        return counts.sum() if weights is None else (weights[target * counts] * counts).sum()
    return call.tensors[0].numel() if reduction == "mean" or call.name == "mean" else None


def _last_calls(recording: Recording) -> Iterator[Call]:
    """Back from the result, through those that only add and scale numbers, to each term's own. Left first."""
    made = recording.made_from(recording.output)

    def behind(value: Tensor, before: int) -> Iterator[Call]:
        place = next((at for at in reversed(range(before)) if recording.calls[at].result is value), None)
        if place is not None and id(value) in made:
            yield (call := recording.calls[place])
            operands = call.tensors[:1] if call.name in _DIVISIONS else call.tensors
            for operand in operands if call.name in _LINEAR else ():
                yield from behind(operand, place)

    return behind(recording.result, len(recording.calls))


def _with_counts_doubled(recording: Recording) -> Iterator[Call]:
    """A plain number may be a count of rows: all that scale a total are taken so, but for the usual ones."""
    reads_sizes, counts = recording.has(*_SIZES), (len(recording.y), recording.y.numel())
    for call in recording.calls:
        if not (number := call.number) or call.name not in (*_DIVISIONS, "mul", "rmul") or not call.tensors:
            yield call
            continue
        share = abs(1 / number if call.name in _DIVISIONS else number)
        is_constant = share >= 0.5 and not reads_sizes
        is_rows = reads_sizes and any(math.isclose(share * count, 1) for count in counts)
        if is_rows or (call.tensors[0].numel() == 1 and not is_constant):
            doubled = number * 2 if call.name in _DIVISIONS else number / 2
            call = call._replace(arguments=(call.arguments[0], doubled))
        yield call


def _sums(call: Call) -> bool:
    return call.name in ("sum", "nansum") or call.keywords.get("reduction") == "sum"
