"""Running a model over batches for `predict`, on one rank or shared among several."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import IterableDataset

from rowfeed.batch.long_rows import parts_of
from rowfeed.data.adopt import from_dataset
from rowfeed.data.dataset import Dataset
from rowfeed.data.stream import Stream
from rowfeed.loader.delivery.counting import count_rows
from rowfeed.loader.loader import Loader
from rowfeed.train.loop.batches import check_loader, evaluation_batch_size, evaluation_batches
from rowfeed.train.loop.given import holds_samples
from rowfeed.train.loop.ranks import RankGroup
from rowfeed.train.output.output_checks import OutputCount, inputs_of
from rowfeed.train.step.calling import Forward, with_row_axis
from rowfeed.train.step.devices import may_reuse_memory, moved
from rowfeed.train.step.transcripts import Transcripts

VALUES_A_PIECE = 1 << 16


class SharedRefusals:
    """Gives every rank the `ValueError` that any one meets, so that none is left waiting."""

    def __init__(self, rank_group: RankGroup) -> None:
        self._rank_group, self._is_told = rank_group, False

    @contextmanager
    def together(self) -> Iterator[None]:
        """No rank goes past the end before all have come to one. It may be nested."""
        try:
            yield
        except ValueError as error:
            if not self._is_told:
                self._is_told = True
                self._rank_group.share(error)
            raise
        nothing: ValueError | None = None
        if other := next(filter(None, self._rank_group.share(nothing)), None):
            self._is_told = True
            raise other


class Runner:
    def __init__(
        self,
        model: nn.Module,
        device: torch.device,
        half: torch.dtype | None,
        transcripts: Transcripts | None,
        count: OutputCount,
    ) -> None:
        self._model, self._device, self._half, self._transcripts = model, device, half, transcripts
        self._forward, self._count = Forward(), count
        self._axes = 0  # of the last output

    def outputs(self, batches: Iterable[Any]) -> Generator[Tensor]:
        """The outputs on the host, many batches of one shape to a piece."""
        held: list[Tensor] = []
        values, reused = 0, may_reuse_memory(batches)
        for batch in chain.from_iterable(map(parts_of, batches)):
            output = self._output(batch, reused)
            if held and (values >= VALUES_A_PIECE or output.shape[1:] != held[0].shape[1:]):
                yield torch.cat(held).cpu()
                held, values = [], 0
            held.append(output)
            values += output.numel()
        if held:
            yield torch.cat(held).cpu()

    def in_file_order(
        self,
        data: Any,
        rank_group: RankGroup,
        refusals: SharedRefusals,
        batch_size: int | None,
        num_workers: int,
        rows_a_round: int,
    ) -> Generator[Tensor]:
        """All the outputs, on the leader at least."""
        options: dict[str, Any] = {"num_workers": num_workers, "checks_rows": False}
        if rank_group.size > 1 and isinstance(data, Loader):
            check_loader(data)
            settings, data = data.settings, data.data
            options |= {"num_workers": settings.num_workers, "collate_fn": settings.collate_fn}
            batch_size = None if settings.keeps_batches or settings.long_rows else settings.batch_size
        if rank_group.size > 1 and holds_samples(data) and not isinstance(data, IterableDataset):
            yield from self._in_rounds(
                from_dataset(data), rank_group, refusals, batch_size, options, rows_a_round
            )
        elif rank_group.leads:
            if _takes_turns(data):
                options["num_workers"] = min(1, options["num_workers"])
            elif isinstance(data, Loader) and _takes_turns(data.data) and data.settings.num_workers > 1:
                data = data._varied(num_workers=1)
            with evaluation_batches(
                data, self._device, batch_size, rank=0, world_size=1, **options
            ) as batches:
                yield from self.outputs(batches)

    def _output(self, batch: Any, reused: bool) -> Tensor:
        x = inputs_of(batch)
        with torch.autocast(self._device.type, self._half, enabled=self._half is not None):
            output = self._forward(self._model, moved(x, self._device, reused))
        if self._transcripts:
            return self._transcripts.ids(output, moved(x, self._device, reused))
        rows = count_rows(x)
        output = output[None] if rows == 1 and output.ndim == self._axes - 1 else with_row_axis(output, rows)
        self._axes = output.ndim
        self._count.check_batch(batch, x, rows, output)
        # A model under CUDA graphs gives each output in the memory of the last.
        return output.to(torch.float32 if self._half else output.dtype, copy=True)

    def _in_rounds(
        self,
        data: Dataset,
        rank_group: RankGroup,
        refusals: SharedRefusals,
        batch_size: int | None,
        options: Any,
        rows_a_round: int,
    ) -> Iterator[Tensor]:
        """The ranks divide each run of rows, so memory stays flat and they need no common disk."""
        image = data.schema.image
        count = (
            evaluation_batch_size(data.schema) if image and image.whole else rows_a_round
        ) * rank_group.size
        for start in range(0, len(data), count):
            run = data.subset(slice(start, start + count))
            with refusals.together(), evaluation_batches(run, self._device, batch_size, **options) as batches:
                own = list(self.outputs(batches))
            for share in rank_group.collect(own):
                yield from share


def _takes_turns(data: object) -> bool:
    """Whether several workers would each make a share of it, which would then be interleaved."""
    return isinstance(data, Stream) and data.source.makes_own_share
