"""The torch calls that a user's loss made. They show what it is, and it need not be called again."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_SUMS_AND_SIGNS = {"add", "sub", "neg", "float", "to", "squeeze"}
_SCALINGS = {"mul", "div", "truediv", "view", "reshape", "flatten", "float", "to", "squeeze"}
_MASKINGS = {"masked_select", "index_select"}


class Call(NamedTuple):
    function: Callable[..., Any]
    arguments: Sequence[Any]
    keywords: Mapping[str, Any]
    result: Any

    @property
    def name(self) -> str:
        """The same for `torch.add`, `a + b` and `a += b`."""
        name: str = getattr(self.function, "__name__", "")
        return (name[3:-2] if name[:3] in ("__r", "__i") else name).strip("_")

    @property
    def tensors(self) -> list[Tensor]:
        return [argument for argument in self.arguments if isinstance(argument, Tensor)]


class Recording(TorchFunctionMode):
    """`calls` has those made within `with`, and not what they call in turn."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []

    def __torch_function__(
        self, function: Any, types: Any, arguments: Sequence[Any] = (), keywords: Any = None
    ) -> Any:
        result = function(*arguments, **(keywords or {}))
        self.calls.append(Call(function, arguments, keywords or {}, result))
        return result

    def last_reduction(self, value: Tensor, rows: int) -> Call | None:
        """The call that made one number of the rows, where `value` only adds such numbers and scales them.

        Of a sum beside a mean it is the mean. A division may be by any count, and so ends the search.
        """
        return self._reduction(value, rows, len(self.calls))

    def is_multiple(self, value: Tensor, of: Tensor) -> bool:
        """Whether `value` is `of`, but for its shape and a constant factor."""
        for call in reversed(self.calls):
            if value is not of and call.result is value and call.name in _SCALINGS and len(call.tensors) == 1:
                value = call.tensors[0]
        return value is of

    def picks(self, labels: Tensor) -> Literal["by mask", "by place"] | None:
        """How it chose among values: `by place` is for a part of the labels, as in shifting them."""
        picked: Literal["by mask"] | None = None
        for call in self.calls:
            is_indexing = call.name == "getitem"
            index = call.arguments[1] if is_indexing else ()
            for part in index if isinstance(index, tuple) else (index,):
                if isinstance(part, slice) and part != slice(None) and call.arguments[0] is labels:
                    return "by place"
                picked = "by mask" if isinstance(part, Tensor) and part.dtype == torch.bool else picked
            picked = "by mask" if call.name in _MASKINGS else picked
        return picked

    def replayed(self, result: Tensor, given: Tensor, instead: Tensor) -> Tensor:
        """What `result` would have been with `instead` for `given`. It works on copies of all tensors."""
        now = {id(given): instead}

        def current(value: Any) -> Any:
            if isinstance(value, torch.Generator):
                return value.clone_state()
            if isinstance(value, Tensor) and id(value) not in now:
                now[id(value)] = value.detach().clone()
            if type(value) in (tuple, list):
                return type(value)(map(current, value))
            return now.get(id(value), value)

        devices = [] if given.is_cpu else [given.device]
        with torch.no_grad(), torch.random.fork_rng(devices, device_type=given.device.type):
            for function, arguments, keywords, made in self.calls:
                again = function(*current(arguments), **{key: current(v) for key, v in keywords.items()})
                pairs = zip(made, again, strict=True) if isinstance(made, tuple | list) else [(made, again)]
                now |= {id(old): new for old, new in pairs if isinstance(old, Tensor)}
        return now[id(result)]

    def _reduction(self, value: Tensor, rows: int, before: int) -> Call | None:
        place = next((at for at in reversed(range(before)) if self.calls[at].result is value), None)
        if place is None:
            return None
        call = self.calls[place]
        numbers = [argument for argument in call.arguments if isinstance(argument, int | float)]
        # A factor of one over the rows, or less, is a division.
        is_scaled = call.name == "mul" and len(numbers) == 1 and abs(numbers[0]) * rows > 1.001
        if not (call.name in _SUMS_AND_SIGNS or is_scaled):
            stacked = call.tensors and self._reduction(call.tensors[0], rows, place)
            return None if stacked and stacked.name == "stack" and call.name == "sum" else call
        terms = [self._reduction(term, rows, place) for term in call.tensors]
        return next((term for term in terms if not is_sum(term)), terms[0])


def is_sum(call: Call | None) -> bool:
    return call is not None and (call.name in ("sum", "nansum") or call.keywords.get("reduction") == "sum")
