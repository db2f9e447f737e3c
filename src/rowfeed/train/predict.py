"""`predict`: a model's outputs for each row, in file order."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from rowfeed.batch.batches import BatchGroup, BatchRecipe
from rowfeed.batch.batches import batches as batches_of
from rowfeed.batch.rows import ArrayRows
from rowfeed.checking import checked
from rowfeed.data.dataset import Dataset
from rowfeed.data.stock.models import evaluating, labels_tokens, needs_language_model
from rowfeed.data.stream import Stream
from rowfeed.data.streams.decoding import DecodingSource
from rowfeed.data.windows.dataset import WindowDataset
from rowfeed.data.wrappers import innermost
from rowfeed.loader.loader import Loader
from rowfeed.loader.stock import loader_within
from rowfeed.schema.schema import Schema
from rowfeed.train.loop.batches import evaluation_batch_size
from rowfeed.train.loop.given import future_of, opened_like, schema_of, source_of
from rowfeed.train.loop.ranks import rank_group_for
from rowfeed.train.loop.stock_loaders import over_rows
from rowfeed.train.objective.meaning import Meaning
from rowfeed.train.output.blank_lines import with_blank_lines_named
from rowfeed.train.output.decoding import Columns, OutputDecoder
from rowfeed.train.output.forecasts import forecast_tables
from rowfeed.train.output.masks import MaskDecoder, gives_masks, places_for_masks
from rowfeed.train.output.output_checks import OutputCount, of_one_shape
from rowfeed.train.output.prediction_files import check_destination, write_tables
from rowfeed.train.output.predictions import StreamInputs, input_rows, is_records, tables
from rowfeed.train.output.row_order import check_same_rows, in_row_order
from rowfeed.train.output.running import Runner, SharedRefusals
from rowfeed.train.provenance import (
    ClassAxis,
    GivenOutputs,
    check_encoding,
    provenance_of,
    warn_of_raw_inputs,
)
from rowfeed.train.step.calling import undistributed
from rowfeed.train.step.devices import Device, Precision, half_type, place
from rowfeed.train.step.transcripts import Transcripts

ROWS_A_ROUND = 1 << 17  # for each rank, between two deliveries to the one that writes


@checked
def predict(
    model: nn.Module,
    data: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    keep: str | Sequence[str] = (),
    probabilities: bool = False,
    outputs: GivenOutputs = None,
    class_axis: ClassAxis = None,
    escape_formulas: bool = True,
    batch_size: int | None = None,
    device: Device = None,
    mixed_precision: Precision = False,
    num_workers: int = 0,
) -> Any:
    """Write predictions to `out` and return its path, or return the model's outputs as one tensor.

    For clips that a model has learnt to transcribe, it returns a list of texts. For masks it returns the
    class of each pixel, `[N, H, W]`.

    >>> rf.predict(model, rf.read_csv("test.csv", like=train), out="predictions.csv", keep=["id"])
    >>> rf.predict(model, [{"age": 31, "city": "Oslo"}], probabilities=True)

    Args:
        data: As for `fit`, with or without labels; or a data frame, a list of dicts by column name, a
            tensor or an array.
        out: A .csv, .tsv or .parquet file. It gets a row for each input row, blank for a skipped one, with
            the prediction under the label's name and classes spelled as in the training data.
            Windows give a row for each future step, with its series, time and `horizon`. To go past the
            end of the data, pass `windows.forecast()`. For masks it may be a folder, which gets a PNG for
            each picture, and `predictions.csv` to list them.
        keep: Input columns to copy beside the predictions. For windows, from each future step's row,
            and the label as `actual_<name>`.
        probabilities: Add a column for each class; without `out`, return these in place of the logits.
        outputs, class_axis: As for `fit`, which leaves them with the model.
        escape_formulas: In CSV, put `'` before text that a spreadsheet would run as a formula.

    Under `torchrun` every rank must call this. They share the work, and rank 0 writes.
    """
    known = provenance_of(model)
    data = opened_like(loader_within(data), known.schema)
    if isinstance(data, WindowDataset) and data.source.is_forecast and known.schema:
        data = data.with_statistics_of(known.schema)  # a forecast starts from rows that training left out
    schema = schema_of(data)
    check_encoding(known.schema, data, "this data")
    warn_of_raw_inputs(known, data, "this data", is_raw=is_records(data))
    transcripts = Transcripts.of(model, known.schema or schema)
    if not transcripts and (labels_tokens(schema) or (needs_language_model(schema) and out is not None)):
        raise ValueError(
            "predict gives one answer for each row, and a language model gives one for each token. For its "
            "loss on this data, call evaluate. For text, call the model's own generate."
        )
    target = next((one.target for one in (known.schema, schema) if one and one.target), None)
    meaning = Meaning(model, known.task or (target.task if target else None), (), outputs, class_axis)
    masks = MaskDecoder(meaning, known, schema, probabilities) if gives_masks(known, schema) else None
    decoder = masks or OutputDecoder(
        meaning, probabilities, target, future_of(schema or known.schema), transcripts
    )
    keep = [keep] if isinstance(keep, str) else list(keep)
    if keep and out is None:
        raise ValueError("keep= copies columns into a file. Pass out= too.")
    rows = data.data if isinstance(data, Loader) else data
    device, rank_group = place(model, device), rank_group_for(data)
    refusals, is_array = SharedRefusals(rank_group), isinstance(data, Tensor | np.ndarray)
    check_same_rows(data, rank_group)
    with refusals.together():
        is_listed = is_array or is_records(data)
        data, count = (data, OutputCount(len(data), is_plain=True)) if is_listed else in_row_order(data)
        data = with_blank_lines_named(data) if rank_group.leads else data
    if out is not None:
        data, as_tables = _table_maker(data, count.total, decoder, keep)
    runner = Runner(undistributed(model), device, half_type(mixed_precision, device), transcripts, count)
    size = batch_size or evaluation_batch_size(known.schema)
    if is_array:
        made = runner.outputs(data[start : start + size] for start in range(0, len(data), size))
    elif is_records(data):
        made = runner.outputs(_encoded(data, known.schema, size, divides=batch_size is None))
    else:
        made = runner.in_file_order(data, rank_group, refusals, batch_size, num_workers, ROWS_A_ROUND)
    pieces = count.checked(made) if rank_group.leads else made
    pieces = pieces if masks or transcripts else of_one_shape(pieces)
    pieces = decoder.with_doubts_named(pieces, is_decoded=probabilities or out is not None)
    with evaluating(model), closing(made):
        if out is None and transcripts:
            with refusals.together():
                texts = [text for piece in pieces for text in transcripts.texts(piece)]
            return rank_group.on_leader(lambda: texts)
        if out is None:
            with refusals.together():
                parts = [decoder.as_tensor(piece) for piece in pieces if rank_group.leads]
            return rank_group.on_leader(lambda: torch.cat(parts) if parts else torch.empty(0))
        path = folder = Path(out)
        if masks:
            path, folder = rank_group.on_leader(lambda: places_for_masks(Path(out)))
        rank_group.on_leader(lambda: _check_destination(path, data))
        with refusals.together():  # and no rank goes on before the file is there
            if rank_group.leads:
                with masks.writing(path, folder, rows) if masks else nullcontext():
                    write_tables(path, as_tables(pieces), escape_formulas)
            else:
                for _ in pieces:
                    pass
        return Path(out)


def _table_maker(
    data: Any, total: int | None, decoder: OutputDecoder, keep: Sequence[str]
) -> tuple[Any, Callable[[Iterable[Tensor]], Iterator[Columns]]]:
    """The data to read for a file, and what puts its outputs beside its rows."""
    rows = data.data if isinstance(data, Loader) else data
    if isinstance(data, DataLoader):
        own = data.dataset
        is_whole = isinstance(own, Dataset) and not isinstance(own, WindowDataset) and len(own) == total
        rows = own if is_whole or (isinstance(own, Stream) and data.batch_size) else data
    if isinstance(rows, Stream) and isinstance(rows.source, DecodingSource):
        inputs = StreamInputs(rows, keep)
        # A stock loader's worker could not tell of the rows that it skips.
        data = over_rows(data, inputs.stream, num_workers=0)
        return data, partial(inputs.tables, decoder=decoder)
    if isinstance(rows, WindowDataset):
        return data, partial(forecast_tables, decoder=decoder, windows=rows, keep=keep)
    return data, partial(tables, decoder=decoder, inputs=input_rows(rows, keep), keep=keep)


def _check_destination(path: Path, data: object) -> None:
    for source in innermost(source_of(data)):
        check_destination(path, source)


def _encoded(
    records: list[Mapping[str, Any]], schema: Schema | None, size: int, divides: bool
) -> Iterator[Any]:
    if schema is None:
        raise ValueError(
            "This model has no schema to encode dicts with: it comes from fit or rf.load, or else pass "
            "[train.schema.encode(records)]."
        )
    inputs = schema.unpacked.without_label()
    recipe = BatchRecipe(inputs, long_rows="divide" if divides else None)
    for start in range(0, len(records), size):
        run = records[start : start + size]
        yield from batches_of(recipe, BatchGroup(ArrayRows(inputs._record_encoder(run)), [len(run)]))
