"""The torch calls that a user's loss made. They show what it is, and it need not be called again."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_SCALINGS = {"mul", "div", "truediv", "view", "reshape", "flatten", "float", "to", "squeeze"}
_IN_PLACE = {f"__i{name}__": name for name in ("add", "sub", "mul", "div", "truediv")}
_MOST_REPLAYED = 1 << 23  # values


class Call(NamedTuple):
    function: Callable[..., Any]
    arguments: Sequence[Any]
    keywords: Mapping[str, Any]
    result: Any

    @property
    def name(self) -> str:
        """The same for `torch.add`, `a + b` and `a += b`. A property has its own name."""
        name: str = getattr(self.function, "__name__", "")
        name = (
            getattr(getattr(self.function, "__self__", None), "__name__", "") if name == "__get__" else name
        )
        return _IN_PLACE.get(name, name).strip("_")

    @property
    def tensors(self) -> list[Tensor]:
        return [argument for argument in self.arguments if isinstance(argument, Tensor)]

    @property
    def number(self) -> float | None:
        """The second of two operands, if it is a plain number."""
        return (
            self.arguments[1] if self.arguments[1:] and isinstance(self.arguments[1], int | float) else None
        )


class Recording(TorchFunctionMode):
    """Of `result = function(output, y)`. `calls` has those that it made itself, and not what they call."""

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor], output: Tensor, y: Tensor) -> None:
        super().__init__()
        self.output, self.y = output, y
        self.calls: list[Call] = []
        # A compiled loss would hide its calls. There is none unless the compiler, which is slow to load, is.
        is_loaded = "torch._dynamo" in sys.modules
        with torch.compiler.set_stance("force_eager") if is_loaded else nullcontext(), self:
            self.result = function(output, y)

    def __torch_function__(
        self, function: Any, types: Any, arguments: Sequence[Any] = (), keywords: Any = None
    ) -> Any:
        result = function(*arguments, **(keywords or {}))
        self.calls.append(Call(function, arguments, keywords or {}, result))
        return result

    def has(self, *names: str) -> bool:
        return any(call.name in names for call in self.calls)

    def class_loss(self) -> Call | None:
        """The first of torch's losses that was called with class numbers. They all take `ignore_index`."""
        calls = (call for call in self.calls if {"ignore_index", "reduction"} <= call.keywords.keys())
        return next((call for call in calls if not call.tensors[-1].is_floating_point()), None)

    def is_multiple_of(self, part: Tensor) -> bool:
        """Whether the result is `part`, but for its shape and a constant factor."""
        value = self.result
        for call in reversed(self.calls):
            is_scaling = call.name in _SCALINGS and len(call.tensors) == 1
            value = call.tensors[0] if value is not part and call.result is value and is_scaling else value
        return value is part

    def made_from(self, source: Tensor) -> set[int]:
        """The ids of `source` and of the tensors that were computed from it."""
        made = {id(source)}
        for call in self.calls:
            if any(id(tensor) in made for tensor in call.tensors):
                parts = call.result if isinstance(call.result, tuple) else [call.result]
                made |= {id(part) for part in parts if isinstance(part, Tensor)}
        return made

    def replayed(self, output: Tensor, y: Tensor | None = None, calls: Iterable[Call] | None = None) -> float:
        """The mean result for other inputs, or NaN if the calls do not take them.

        It works on copies, so that nothing changes, and on the host, where a bad value only raises.
        """
        if output.numel() > _MOST_REPLAYED:
            return torch.nan
        now = {id(self.output): output.detach().cpu().clone()}
        now |= {} if y is None else {id(self.y): y.cpu()}

        def current(value: Any) -> Any:
            if isinstance(value, torch.device):
                return torch.device("cpu")
            if isinstance(value, torch.Generator):
                return value.clone_state()
            if isinstance(value, Tensor) and id(value) not in now:
                now[id(value)] = value.detach().to("cpu", copy=True)
            if type(value) in (tuple, list):
                return type(value)(map(current, value))
            return now.get(id(value), value)

        try:
            with torch.no_grad(), torch.random.fork_rng([]):
                for function, arguments, keywords, made in self.calls if calls is None else calls:
                    again = function(*current(arguments), **{key: current(v) for key, v in keywords.items()})
                    pairs = zip(made, again, strict=True) if isinstance(made, tuple) else [(made, again)]
                    now |= {id(old): new for old, new in pairs if isinstance(old, Tensor)}
                return now[id(self.result)].mean().item()
        except Exception:
            return torch.nan
