"""Send a small batch out of a worker process by value.

torch gives each tensor a file of shared memory and passes its descriptor over a socket. For a small
tensor that costs many times more than a copy through the pipe.
"""

from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray

_MOST_BYTES = 256 << 10
_NUMPY_TYPES = {torch.bool, torch.uint8, torch.int16, torch.int32, torch.int64, torch.float32, torch.float64}


class _TupleByValue(tuple[Any, ...]):
    __slots__ = ()


class _DictByValue(dict[Any, Any]):
    __slots__ = ()


class _ByValue(NamedTuple):
    array: NDArray[Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.from_numpy, (self.array,)


def sent_by_value(batch: Any) -> Any:
    """In a worker, a tuple or dict that acts as `batch` does, and arrives as a plain one."""
    if torch.utils.data.get_worker_info() is None:
        return batch
    if type(batch) is tuple:
        return _TupleByValue(batch)
    return _DictByValue(batch) if type(batch) is dict else batch


def is_plain(value: Any) -> bool:
    """Whether `value` is an ordinary tensor on the host, of which a copy of the bytes loses nothing."""
    is_dense = type(value) is torch.Tensor and value.layout is torch.strided
    return is_dense and value.is_cpu and not value.requires_grad


def _packed(value: Any) -> Any:
    if type(value) in (tuple, _TupleByValue):
        return tuple(map(_packed, value))
    if type(value) in (dict, _DictByValue):
        return {key: _packed(item) for key, item in value.items()}
    if is_plain(value) and value.dtype in _NUMPY_TYPES and value.nbytes <= _MOST_BYTES:
        return _ByValue(value.numpy(force=True))
    return value


ForkingPickler.register(_TupleByValue, lambda buffer: (tuple, (_packed(buffer),)))
ForkingPickler.register(_DictByValue, lambda buffer: (dict, (_packed(buffer),)))
