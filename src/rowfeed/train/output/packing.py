"""State in the types that a file can hold without code, and back again as it was.

A value of any other type is taken apart, and stored as `(MARK, kind, *parts)`.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy

from rowfeed.errors import quoted

MARK = "rowfeed:packed"

_ATOMS = frozenset({type(None), bool, int, float, str})
_FACTORIES = {kind.__name__: kind for kind in (bool, dict, float, int, list, set, str)}
_COLLECTIONS: tuple[Any, ...] = (torch.Size, tuple, list, set, frozenset)
_CONSTANTS = (torch.dtype, torch.layout, torch.qscheme)
_READ_BY_TORCH = frozenset(
    {"list", "tuple", "set", "Size", "dict", "Counter", "OrderedDict", "bytes", "constant", "device"}
)


class Packer:
    """Packs for `torch.load(weights_only=True)`.

    `is_marked` says whether anything had to be taken apart. `simplified` holds, by their places, the values
    that will come back as the plain dict, list or tuple that their class derives from.
    """

    def __init__(self) -> None:
        self.is_marked = False
        self.simplified: dict[str, type] = {}

    def pack(self, value: Any, where: str = "") -> Any:
        if type(value) in _ATOMS:
            return value
        if isinstance(value, np.float64 | np.int64 | np.bool_ | np.str_):  # Python's own hold the same
            return value.item()
        if isinstance(value, Tensor) and not is_lazy(value):
            return self._tensor(_bare(value, where), where)
        if isinstance(value, Mapping):
            return self._mapping(value, where)
        kind, parts = _taken_apart(value, where)
        if isinstance(value, _COLLECTIONS) and type(value) not in _COLLECTIONS:
            self.simplified[where] = type(value)
        if are_atoms(parts):
            return self._joined(kind, list(parts))
        return self._joined(kind, [self.pack(part, where) for part in parts])

    def _mapping(self, value: Mapping[Any, Any], where: str) -> Any:
        kind, head = "dict", []
        if type(value) is OrderedDict or hasattr(value, "_metadata"):  # a module's state has both
            kind, head = "OrderedDict", [self.pack(getattr(value, "_metadata", None), f"{where}/_metadata")]
        elif isinstance(value, Counter):
            kind = "Counter"
        elif isinstance(value, defaultdict) and (factory := value.default_factory) in _FACTORIES.values():
            kind, head = "defaultdict", [getattr(factory, "__name__", "")]
        elif type(value) is not dict:
            self.simplified[where] = type(value)
        if are_atoms(value) and are_atoms(value.values()):
            if type(value) is dict:
                return self._dict_of_atoms(value)
            return self._joined(kind, [*head, *chain.from_iterable(value.items())])
        places = ((key, item, f"{where}/{key}") for key, item in value.items())
        pairs = ((self.pack(key, place), self.pack(item, place)) for key, item, place in places)
        return self._joined(kind, [*head, *chain.from_iterable(pairs)])

    def _dict_of_atoms(self, value: dict[Any, Any]) -> Any:
        return value.copy()

    def _tensor(self, tensor: Tensor, where: str) -> Any:
        return tensor

    def _joined(self, kind: str, parts: list[Any]) -> Any:
        if kind in _READ_BY_TORCH:
            return _BUILDERS[kind](*parts)
        self.is_marked = True
        return MARK, kind, *parts


class JsonPacker(Packer):
    """Packs as JSON, which refers by name to `tensors`. Those are all such as safetensors holds."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: dict[str, Tensor] = {}

    def _dict_of_atoms(self, value: dict[Any, Any]) -> Any:
        return self._joined("dict", list(chain.from_iterable(value.items())))

    def _tensor(self, tensor: Tensor, where: str) -> Any:
        if _is_opaque(tensor):
            raise _refusal(tensor, where)
        if not fits_safetensors(tensor):
            kind, parts = _tensor_taken_apart(tensor)
            return self._joined(kind, [self.pack(part, where) for part in parts])
        name = f"{MARK}/{len(self.tensors)}"
        self.tensors[name] = tensor.detach()
        return self._joined("tensor", [name])

    def _joined(self, kind: str, parts: list[Any]) -> Any:
        self.is_marked = True
        return [MARK, kind, *parts]


def unpacked(value: Any, tensors: Mapping[str, Tensor]) -> Any:
    """What was packed. `tensors` are a `JsonPacker`'s."""
    if isinstance(value, dict):
        keys, items = (_each_unpacked(parts, tensors) for parts in (value, value.values()))
        mapping = type(value)(dict(zip(keys, items, strict=True)))
        if hasattr(value, "_metadata"):
            vars(mapping)["_metadata"] = unpacked(value._metadata, tensors)
        return mapping
    if type(value) not in (list, tuple, set):
        return value
    parts = _each_unpacked(value, tensors)
    if not (parts and isinstance(parts[0], str) and parts[0] == MARK):
        return type(value)(parts)
    return tensors[parts[2]] if parts[1] == "tensor" else _BUILDERS[parts[1]](*parts[2:])


def _each_unpacked(parts: Iterable[Any], tensors: Mapping[str, Tensor]) -> list[Any]:
    return list(parts) if are_atoms(parts) else [unpacked(part, tensors) for part in parts]


def are_atoms(values: Iterable[Any]) -> bool:
    """With no Python call for each, as a vocabulary has millions."""
    return _ATOMS.issuperset(map(type, values))


def fits_safetensors(value: object) -> bool:
    return (
        isinstance(value, Tensor)
        and not (is_lazy(value) or _is_opaque(value))
        and value.layout == torch.strided
        and not (value.is_quantized or value.is_nested or value.is_meta)
        and _safetensors_knows(value.dtype)
    )


@cache
def _safetensors_knows(dtype: torch.dtype) -> bool:
    try:
        safetensors.torch.load(safetensors.torch.save({"": torch.empty(1, dtype=dtype)}))
    except (KeyError, ValueError, safetensors.SafetensorError):
        return False
    return True


def _is_opaque(tensor: Tensor) -> bool:
    """With a dispatch of its own, a subclass keeps its values elsewhere than in its storage."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def _bare(tensor: Tensor, where: str) -> Tensor:
    """Without a class or attributes of the user's, which would be pickled. Its memory is shared."""
    kind = type(tensor)
    if kind in torch.serialization.get_safe_globals() and kind not in (Tensor, nn.Parameter):
        return tensor
    if _is_opaque(tensor) or tensor.is_nested or tensor.is_meta or tensor.is_mkldnn:
        raise _refusal(tensor, where)
    if kind not in (Tensor, nn.Parameter):
        return tensor.detach().as_subclass(Tensor)
    return tensor.detach() if vars(tensor) else tensor


def _taken_apart(value: Any, where: str) -> tuple[str, Iterable[Any]]:
    kind = type(value)
    if isinstance(value, _COLLECTIONS):
        return next(base.__name__ for base in _COLLECTIONS if isinstance(value, base)), value
    if isinstance(value, _CONSTANTS):
        return "constant", [str(value).removeprefix("torch.")]
    if kind is torch.device:
        return "device", [str(value)]
    if kind in (bytes, bytearray):
        # Empty bytes are pickled as a call, which torch refuses.
        return kind.__name__ if value or kind is bytearray else "no bytes", [value.decode("latin-1")]
    if kind is complex:
        return "complex", [value.real, value.imag]
    if kind is range:
        return "range", [value.start, value.stop, value.step]
    if kind is deque:
        return "deque", [value.maxlen, *value]
    if is_lazy(value):
        return "lazy", [isinstance(value, UninitializedParameter)]
    if isinstance(value, np.generic) and not value.dtype.hasobject:
        return "scalar", [np.lib.format.dtype_to_descr(value.dtype), value.tobytes()]
    if kind in (np.ndarray, np.memmap) and value.dtype == object:
        return "objects", [value.shape, *value.flat]
    if kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
        memory = np.require(value, requirements=["C", "W"]).reshape(-1).view(np.uint8)
        return "array", [np.lib.format.dtype_to_descr(value.dtype), value.shape, torch.from_numpy(memory)]
    raise _refusal(value, where)


def _tensor_taken_apart(tensor: Tensor) -> tuple[str, list[Any]]:
    if tensor.is_sparse:
        tensor = tensor.coalesce()
        return "coordinates", [tensor.indices(), tensor.values(), tensor.shape]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        indices = tensor.crow_indices(), tensor.col_indices()
        return "compressed", [tensor.layout, *indices, tensor.values(), tensor.shape]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        indices = tensor.ccol_indices(), tensor.row_indices()
        return "compressed", [tensor.layout, *indices, tensor.values(), tensor.shape]
    if not tensor.is_quantized:
        return "memory", [
            tensor.resolve_conj().contiguous().view(-1).view(torch.uint8),
            tensor.dtype,
            tensor.shape,
        ]
    if tensor.qscheme() == torch.per_tensor_affine:
        return "quantized", [tensor.dequantize(), tensor.q_scale(), tensor.q_zero_point(), tensor.dtype]
    grid = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points(), tensor.q_per_channel_axis()
    return "quantized by channel", [tensor.dequantize(), *grid, tensor.dtype]


def _refusal(value: object, where: str) -> TypeError:
    if isinstance(value, Enum):
        instead = "its .name"
    elif hasattr(value, "__fspath__"):
        instead = "str() of it"
    elif isinstance(value, Tensor):
        instead = "a plain tensor"
    else:
        instead = "its values in a dict"
    return TypeError(
        "A checkpoint or a saved model holds tensors, arrays, numbers, text, lists and dicts, so that "
        f"loading it runs no code. The state at {quoted(where, None)} is a {type(value).__name__}. Have "
        f"state_dict or get_extra_state give {instead}, and rebuild it in load_state_dict or set_extra_state."
    )


def _paired(parts: tuple[Any, ...]) -> dict[Any, Any]:
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _ordered(metadata: Any, *parts: Any) -> OrderedDict[Any, Any]:
    mapping = OrderedDict(_paired(parts))
    if metadata is not None:
        vars(mapping)["_metadata"] = metadata
    return mapping


def _constant(name: str) -> Any:
    if not isinstance(constant := vars(torch).get(name), _CONSTANTS):
        raise ValueError(f"torch has no dtype or layout {quoted(name)}.")
    return constant


def _array(description: Any, shape: tuple[int, ...], memory: Tensor) -> Any:
    return np.frombuffer(memory.numpy(), np.lib.format.descr_to_dtype(description)).reshape(shape).copy()


_BUILDERS: dict[str, Callable[..., Any]] = {
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "Size": lambda *items: torch.Size(items),
    "deque": lambda limit, *items: deque(items, limit),
    "dict": lambda *parts: _paired(parts),
    "Counter": lambda *parts: Counter(_paired(parts)),
    "OrderedDict": _ordered,
    "defaultdict": lambda factory, *parts: defaultdict(_FACTORIES[factory], _paired(parts)),
    "bytes": lambda text: text.encode("latin-1"),
    "no bytes": lambda _: b"",
    "bytearray": lambda text: bytearray(text, "latin-1"),
    "complex": complex,
    "range": range,
    "constant": _constant,
    "device": torch.device,
    "scalar": lambda description, memory: np.frombuffer(memory, np.lib.format.descr_to_dtype(description))[0],
    "array": _array,
    "objects": lambda shape, *items: np.fromiter(items, object, len(items)).reshape(shape),
    "lazy": lambda learns: UninitializedParameter() if learns else UninitializedBuffer(),
    "memory": lambda memory, dtype, shape: memory.clone().view(dtype).view(shape),
    "coordinates": lambda *parts: torch.sparse_coo_tensor(*parts, check_invariants=True).coalesce(),
    "compressed": lambda layout, *parts: torch.sparse_compressed_tensor(
        *parts, layout=layout, check_invariants=True
    ),
    "quantized": torch.quantize_per_tensor,
    "quantized by channel": torch.quantize_per_channel,
}
