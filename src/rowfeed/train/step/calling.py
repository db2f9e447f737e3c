"""How a batch comes apart, and how its `x` is handed to a model."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from rowfeed.data.stock.documents import DocumentSeparator, warn_of_lost_positions
from rowfeed.data.stock.models import is_transformers, logits_of
from rowfeed.errors import listed

Call = Callable[[nn.Module, Any], Any]

_MEDIA = {"pixel_values", "input_values"}
_PACKED = {"input_ids", "position_ids"}


def unwrapped(model: nn.Module) -> nn.Module:
    """The user's own module, inside what DDP and `torch.compile` put round it."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"The first argument must be the model, an nn.Module, not a {type(model).__name__}.")
    if isinstance(model, DistributedDataParallel | nn.DataParallel):
        return unwrapped(model.module)
    return unwrapped(compiled) if (compiled := getattr(model, "_orig_mod", None)) is not None else model


def undistributed(model: nn.Module) -> nn.Module:
    """The model without DDP, which needs equal steps on all ranks."""
    inner = getattr(model, "_orig_mod", model)
    return inner.module if isinstance(inner, DistributedDataParallel) else model


class Forward:
    """Runs a model on `x`, in the way that its `forward` asks for, and gives the output tensor."""

    def __init__(self) -> None:
        self._call: Call | None = None

    def __call__(self, model: nn.Module, x: Any) -> torch.Tensor:
        if self._call is None:
            self._call = _convention(unwrapped(model), x)
        output = model(x) if self._call is _plainly else self._call(model, x)
        return output if isinstance(output, torch.Tensor) else _main_output(output)


def with_row_axis(output: torch.Tensor, rows: int) -> torch.Tensor:
    """A model that ends in `squeeze()` loses the first axis of a batch of one row."""
    is_lost = output.ndim == 0 or (rows == 1 and output.ndim == 1 and len(output) > 1)
    return output.unsqueeze(0) if is_lost else output


def _plainly(model: nn.Module, x: Any) -> Any:
    return model(x)


def _convention(model: nn.Module, x: Any) -> Call:
    if isinstance(x, torch.Tensor):
        # NumPy's default type is the one that a torch model's is not.
        if x.dtype == torch.float64 and all(weight.dtype != x.dtype for weight in model.parameters()):
            return lambda model, x: model(x.float())
        return _plainly
    parameters = inspect.signature(model.forward).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p.name for p in named if p.default is p.empty]
    if isinstance(x, tuple | list) and len(x) == len(required) > 1:
        return lambda model, x: model(*x)
    if isinstance(x, Mapping):
        keys = [p.name for p in named if p.name in x]
        takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)
        if is_transformers(model) and _MEDIA & {*keys} and "input_ids" not in keys:
            return _without_text(keys, x)
        if set(required) <= set(keys) and (keys or (takes_any and not named)):
            return _by_name(model, None if takes_any else keys, is_packed=x.keys() >= _PACKED)
        if x.keys() == _PACKED and _takes_one_tensor(model):
            return lambda model, x: model(x["input_ids"])
        if len(required) > 1 or _takes_one_tensor(model):
            remedy = ", or read the data with one_hot=True" if "categorical" in x else ""
            raise TypeError(
                f"Each x is a dict of {listed(list(x))}, and the model's forward takes {listed(required)}. "
                f"Name its parameters as the keys are{remedy}."
            )
    return _plainly


def _by_name(own: nn.Module, keys: list[str] | None, *, is_packed: bool) -> Call:
    """With `keys`, the model takes no others."""
    if is_packed and keys and "position_ids" not in keys:
        warn_of_lost_positions()
    elif is_packed and is_transformers(own):
        separated = DocumentSeparator()
        return lambda model, x: model(**separated(own, {key: x[key] for key in keys or x}))
    if keys is None:
        return lambda model, x: model(**x)
    return lambda model, x: model(**{key: x[key] for key in keys})


def _without_text(keys: list[str], x: Mapping[str, Any]) -> Call:
    """A model of pictures or sound would take a text's `attention_mask` for its own, even in `**kwargs`."""
    names = {key: key for key in keys}
    if "input_ids" in x and names.pop("attention_mask", "") and "input_values" in keys:
        names["attention_mask"] = "audio_attention_mask"
    return lambda model, x: model(**{own: x[key] for own, key in names.items()})


def _takes_one_tensor(model: nn.Module) -> bool:
    while type(model) is nn.Sequential and len(model):
        model = model[0]
    return type(model).__module__.startswith("torch.nn.modules") and not isinstance(model, nn.Identity)


def _main_output(output: Any) -> torch.Tensor:
    # torchvision's models for masks call theirs "out".
    main = (
        output["out"]
        if isinstance(output, Mapping) and "out" in output and "logits" not in output
        else logits_of(output)
    )
    if not isinstance(main, torch.Tensor):
        raise TypeError(
            f"The model returned a {type(output).__name__}. It must return a tensor, a tuple that starts "
            "with one, or an object with `logits`. To train on anything else, pass step=."
        )
    return main


def described(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"a tensor of the shape {list(value.shape)}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"of the type {type(value).__name__}"
