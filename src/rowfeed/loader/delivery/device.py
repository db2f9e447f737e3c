"""Moving batches to a device: many in one copy, from pinned memory, on a stream beside the model's."""

import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch

from rowfeed.batch.batches import apart
from rowfeed.batch.by_value import is_plain
from rowfeed.errors import quoted
from rowfeed.loader.delivery.structure import leaves, with_leaves
from rowfeed.stages import stage

_GROUP_BYTES = 2 << 20
_GROUP_SECONDS = 0.002  # batches that are slow to make travel alone, and so do not hold each other up


def named_device(device: torch.device | str | int) -> torch.device:
    try:
        return torch.device(device)
    except RuntimeError:
        raise ValueError(f'device= is a name such as "cuda", "mps" or "cpu", not {quoted(device)}.') from None


def usable_device(device: torch.device | str | int | None) -> torch.device | None:
    """Where batches must be moved to; None for the host."""
    if device is None or (chosen := named_device(device)).type == "cpu":
        return None
    if chosen.type == "cuda" and (chosen.index or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(f'device="{chosen}" was asked for, but torch sees {count} CUDA devices here.')
    return chosen


def type_on(device: torch.device, dtype: torch.dtype) -> torch.dtype:
    """MPS has no float64, which is NumPy's default."""
    return torch.float32 if dtype == torch.float64 and device.type == "mps" else dtype


class DeviceCopier:
    """Sends tensors to one device. Make it on the thread that will use them."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._stream = None
        if device.type == "cuda":
            # Each thread has a current device of its own, so a bare "cuda" is settled here.
            index = torch.cuda.current_device() if device.index is None else device.index
            self.device = torch.device("cuda", index)
            self._stream = _SIDE_STREAMS.setdefault(index, torch.cuda.Stream(index))  # type: ignore[no-untyped-call]

    def send(self, tensors: Sequence[torch.Tensor]) -> "TensorCopy":
        """Start to copy host tensors, one copy for each type. Safe on any thread."""
        places = defaultdict(list)
        for place, tensor in enumerate(tensors):
            places[tensor.dtype].append(place)
        with stage("transfer"):
            buffers = [self._copy([tensors[place] for place in alike]) for alike in places.values()]
            arrival = self._stream.record_event() if self._stream else None
        return TensorCopy(buffers, [*places.values()], [each.shape for each in tensors], self.device, arrival)

    def _copy(self, tensors: list[torch.Tensor]) -> torch.Tensor:
        flat = [tensor.reshape(-1) for tensor in tensors]
        if self._stream is None:
            return torch.cat(flat)  # `receive` moves it: MPS must be used from one thread only
        # Leaving a stream alone would select this thread's GPU 0, and give every rank a context there.
        with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            # torch's pinned allocator reuses this memory only once the copy from it has ended.
            size = sum(map(torch.numel, flat))
            staged = torch.empty(size, dtype=flat[0].dtype, device="cpu", pin_memory=True)
            return torch.cat(flat, out=staged).to(self.device, non_blocking=True)


# torch caches device memory by stream, so a new stream for each epoch would strand the last one's.
_SIDE_STREAMS: dict[int, torch.cuda.Stream] = {}


class TensorCopy:
    """Tensors on their way to a device."""

    def __init__(
        self,
        buffers: list[torch.Tensor],
        places: list[list[int]],
        shapes: list[torch.Size],
        device: torch.device,
        arrival: Any,
    ) -> None:
        self._buffers, self._places, self._shapes = buffers, places, shapes
        self._device, self._arrival = device, arrival

    def receive(self) -> list[torch.Tensor]:
        """The tensors, ready for the current stream. The host does not wait."""
        received = {}
        for buffer, places in zip(self._buffers, self._places, strict=True):
            if self._arrival is None:
                buffer = buffer.to(self._device, type_on(self._device, buffer.dtype))
            else:
                stream = torch.cuda.current_stream(buffer.device)
                stream.wait_event(self._arrival)
                buffer.record_stream(stream)
            pieces = apart(buffer, [self._shapes[place].numel() for place in places])
            for place, piece in zip(places, pieces, strict=True):
                received[place] = piece.view(self._shapes[place])
        return [received[place] for place in range(len(received))]


class BatchCopy:
    """Batches of any structure on their way to a device."""

    def __init__(self, copier: DeviceCopier, batches: list[Any]) -> None:
        self._device = copier.device
        self._batches = with_leaves(batches, _kept_array)
        self._copy = copier.send([leaf for leaf in leaves(batches) if is_plain(leaf)])

    def receive(self) -> list[Any]:
        arrived = iter(self._copy.receive())
        return list(
            with_leaves(self._batches, lambda leaf: next(arrived) if is_plain(leaf) else self._moved(leaf))
        )

    def _moved(self, leaf: Any) -> Any:
        return leaf.to(self._device) if hasattr(leaf, "to") else leaf


def on_device(
    batches: Generator[tuple[Any, Any]], device: torch.device, *, grouped: bool = True
) -> Generator[tuple[Any, Any]]:
    """Move the first of each pair. A group is sent before the one ahead of it is handed over.

    How far groups read ahead depends on timing. Where ranks must read in step, pass `grouped=False`.
    """
    copier = DeviceCopier(device)
    with closing(batches):
        sent = None
        for group in _groups(batches) if grouped else ([pair] for pair in batches):
            contents, marks = zip(*group, strict=True)
            sent, ahead = (BatchCopy(copier, list(contents)), marks), sent
            if ahead:
                yield from zip(ahead[0].receive(), ahead[1], strict=True)
        if sent:
            yield from zip(sent[0].receive(), sent[1], strict=True)


def _groups(batches: Iterator[tuple[Any, Any]]) -> Iterator[list[tuple[Any, Any]]]:
    for first in batches:
        deadline = time.perf_counter() + _GROUP_SECONDS
        size = sum(leaf.nbytes for leaf in leaves(first[0]) if is_plain(leaf))
        group = [first]
        while (len(group) + 1) * size <= _GROUP_BYTES and time.perf_counter() < deadline:
            # A user's code may make the next batch in the memory of this one.
            group[-1] = with_leaves(group[-1][0], _kept), group[-1][1]
            if (following := next(batches, None)) is None:
                break
            group.append(following)
        yield group


def _kept(leaf: Any) -> Any:
    return leaf.clone() if is_plain(leaf) else _kept_array(leaf)


def _kept_array(leaf: Any) -> Any:
    """Arrays stay on the host, and are handed over only after later batches were made."""
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf
