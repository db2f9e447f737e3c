"""Outputs and labels yet to be scored: on small batches, scoring each would cost a tenth of the step."""

from collections.abc import Callable

import torch
from torch import Tensor

BUFFERED_BATCHES = 32
HELD_VALUES = 1 << 17


class ScoreBuffer:
    """Gives `score` the rows of many batches at once, in buffers that it then writes over.

    Keeping the batches' own tensors instead would fragment the heap, which slows the model's next steps.
    """

    def __init__(self, score: Callable[[Tensor, Tensor], None]) -> None:
        self._score = score
        self._form: object = None
        self._buffers: list[Tensor] = []
        self._slots: list[tuple[Tensor, Tensor]] = []
        self._count = 0

    def add(self, output: Tensor, y: Tensor) -> None:
        output, y = output.detach(), y.detach() if y.requires_grad else y
        form = output.shape, y.shape, y.dtype
        if form != self._form or not self._slots:
            self.flush()
            room = min(BUFFERED_BATCHES, HELD_VALUES // max(1, output.numel()))
            is_repeat, self._form, self._slots = form == self._form, form, []
            if room < 2 or not is_repeat:
                self._score(output, y)
                return
            self._buffers = [part.new_empty((room, *part.shape)) for part in (output, y)]
            self._slots = list(zip(*map(torch.unbind, self._buffers), strict=True))
        output_slot, y_slot = self._slots[self._count]
        output_slot.copy_(output)
        y_slot.copy_(y)
        self._count += 1
        if self._count == len(self._slots):
            self.flush()

    def flush(self) -> None:
        if count := self._count:
            self._count = 0
            self._score(*(buffer[:count].flatten(0, 1) for buffer in self._buffers))
