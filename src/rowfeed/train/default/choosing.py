"""`models.default`: which small network suits the data."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import IterableDataset

from rowfeed.batch.seeding import random_state_kept
from rowfeed.data.adopt import from_dataset
from rowfeed.data.dataset import Dataset
from rowfeed.data.stock.models import needs_language_model
from rowfeed.data.stream import Stream
from rowfeed.errors import warn
from rowfeed.schema.features.raw import Raw
from rowfeed.schema.features.target import Target
from rowfeed.schema.features.windows import Windows
from rowfeed.schema.infer.drafting import check_features
from rowfeed.schema.schema import Schema
from rowfeed.train.changed.inputs import Inputs, differs_from_raw, inputs_of, moments
from rowfeed.train.changed.sampling import Sample, changes_batches, check_not_raw, is_pair, sample_of
from rowfeed.train.default.audio import for_audio, for_transcripts
from rowfeed.train.default.masks import for_masks
from rowfeed.train.default.pictures import for_picture
from rowfeed.train.default.sizing import scale_by_sample, set_outputs, set_scaling, vocabulary
from rowfeed.train.default.tables import for_table, has_named_texts, mlp, rescale_table
from rowfeed.train.default.windows import for_changed_windows, for_windows
from rowfeed.train.loop.given import holds_samples, schema_of, source_of
from rowfeed.train.networks import MLP, Network
from rowfeed.train.objective.outcome import signed
from rowfeed.train.provenance import Provenance, remember
from rowfeed.train.step.transcripts import transcript_of

_SAMPLED_ROWS = 64
_SAMPLED_VALUES = 1 << 22
_MOST_UNSEEN_CLASSES = 1000
_OF_ANY_SIZE = {"pixel_values", "input_values", "attention_mask", "audio_attention_mask"}


def default(data: Any) -> nn.Module:
    """An MLP for tables, texts and sequences, a CNN for pictures or sound, or a forecaster for windows.

    For masks it is a U-Net, and for clips with a transcript a small model that learns by CTC.
    `data` is a data set, a loader or a schema. Beside other columns, a picture or a clip feeds the MLP.
    It scales raw inputs and large targets itself. It gives a logit for each class, or is shaped as `y`.
    After a transform, a map or a `collate_fn`, it is made for what some of the batches then hold.

    >>> model = rf.models.default(train)
    """
    schema = data if isinstance(data, Schema) else schema_of(data)
    check_not_raw(schema, data, "models.default")
    if schema and transcript_of(schema):
        remember(transcriber := for_transcripts(schema), Provenance(schema))
        return transcriber
    if schema and schema.mask:
        batch = _some_rows(source_of(data), 1) if changes_batches(data) else None
        remember(
            unet := for_masks(schema, batch[0] if batch and is_pair(batch) else None), Provenance(schema)
        )
        return unet
    if needs_language_model(schema):
        raise ValueError(
            "models.default has no language model, which chats, packed blocks and text_target= need. Pass "
            "fit one of your own, such as transformers' AutoModelForCausalLM.from_pretrained(name)."
        )
    if schema is not None and schema.target is None and not schema.feature(Raw):
        raise ValueError("models.default needs to know the label. Read the data with label=.")
    if isinstance(rows := source_of(data), Dataset):
        rows._check_samples()
    elif isinstance(data, Schema):
        check_features(data)
    if changes_batches(data) and (model := _for_changed(data, schema)):
        return model
    if schema is None or schema.target is None:
        return _for_own(source_of(data))
    target, data = schema.target, source_of(data)
    head = {
        "outputs": len(target.classes or target.outputs),
        "flat": target.task == "regression" and len(target.names) == 1,
    }
    if schema.array or (schema.image and not schema.has_media_among_others):
        model = _for_arrays(schema, data, head)
    else:
        model = for_windows(schema, data, head) if schema.feature(Windows) else _for_rows(schema, data, head)
    if target.task == "regression" and target.mean:
        set_outputs(model, torch.tensor(target.mean), torch.tensor(target.std))
    remember(model, Provenance(schema))
    return model


def _for_rows(schema: Schema, data: object, head: dict[str, Any]) -> Network:
    is_alone = not schema.has_media_among_others
    return for_audio(schema.audio, head) if schema.audio and is_alone else for_table(schema, data, head)


def _for_changed(data: Any, schema: Schema | None) -> Network | None:
    """The schema's statistics are of no use here, even for a column that a sample shows unchanged."""
    sample, source = sample_of(data), source_of(data)
    are_pairs = sample.batches and all(map(is_pair, sample.batches))
    inputs = inputs_of(sample, schema or Schema()) if are_pairs else Inputs({})
    model = None
    if inputs.tensors and len({batch[1].shape[1:] for batch in sample.batches}) == 1:
        y = torch.cat([signed(batch[1].detach().cpu()) for batch in sample.batches])
        target = schema.target if schema else None
        if schema and target and _keeps_structure(sample, schema):
            model = _for_structured(sample, y, schema, target, source)
        else:
            model = _for_inputs(inputs, schema or Schema(), source, _changed_head(target, y, source))
    if model is None:
        if schema is not None and schema.target is None:
            raise ValueError(
                "models.default needs the map() of raw rows to give (x, y) tensors of one width, from data "
                "that can be read twice. For anything else, pass fit an nn.Module of your own."
            )
        if schema is not None:
            warn(
                "models.default cannot tell what these batches hold after your code: they must be (x, y) "
                "tensors of one width, from data that can be read twice. It takes the columns as the file "
                "has them, so pass a model of your own if your code changes their sizes."
            )
        return None
    is_regression = target.task == "regression" if target else y.is_floating_point()
    if is_regression and not model.arguments.get("continues"):
        set_outputs(model, *moments(y.reshape(-1, len(model.outputs.scale))))
    if schema is not None:
        remember(model, Provenance(schema, changed_inputs=differs_from_raw(inputs, sample, schema)))
    return model


def _keeps_structure(sample: Sample, schema: Schema) -> bool:
    """Whether windows, sequences, clips, several texts or media among others keep their keys and shapes."""
    others = schema.sequences or schema.audio or has_named_texts(schema) or schema.has_media_among_others
    if not (sample.raw and (schema.feature(Windows) or others)):
        return False
    (x, y), (raw, raw_y) = sample.batches[0][:2], sample.raw[0][:2]
    if not (isinstance(x, Mapping) and x.keys() == raw.keys()):
        return False
    padded = {key for feature in schema.padded for key in feature.paddings}
    pairs = [(x[key], raw[key]) for key in raw.keys() - padded - _OF_ANY_SIZE]
    pairs += [(y, raw_y)] if schema.feature(Windows) else []
    return all(isinstance(ours, Tensor) and ours.shape[1:] == theirs.shape[1:] for ours, theirs in pairs)


def _for_structured(sample: Sample, y: Tensor, schema: Schema, target: Target, data: object) -> Network:
    if schema.feature(Windows):
        return for_changed_windows(schema, data, _changed_head(target, y.flatten(0, 1), data), sample)
    model = _for_rows(schema, data, _changed_head(target, y, data))
    if isinstance(model, MLP):
        rescale_table(model, schema, [x for x, *_ in sample.batches])
    return model


def _changed_head(target: Target | None, y: Tensor, data: Any) -> dict[str, Any]:
    width = y[0].numel()
    if target is None:
        return _own_head(y, from_dataset(data))
    if target.task == "classification" and width == 1:
        return {"outputs": max(len(target.classes), int(y.max()) + 1), "flat": False}
    return {"outputs": width, "flat": target.task == "regression" and width == 1}


def _for_inputs(inputs: Inputs, schema: Schema, data: object, head: dict[str, Any]) -> Network | None:
    first, *others = inputs.tensors
    if not others and inputs.numbers and (model := for_picture(inputs.tensors[first][0].shape[1:], head)):
        columns = inputs.values(first)
    elif all(map(inputs.has_one_width, inputs.numbers)):
        columns = inputs.columns(inputs.numbers) if inputs.numbers else torch.empty(1, 0)
        words = (
            max(vocabulary(schema.text), int(inputs.values(inputs.tokens[0]).max()) + 1)
            if inputs.tokens
            else 0
        )
        model = mlp(columns.shape[1], inputs.counts, words, data, head, inputs.names)
    else:
        return None
    scale_by_sample(model.inputs, columns)
    return model


def _for_arrays(schema: Schema, data: object, head: dict[str, Any]) -> Network:
    """An array's schema has no statistics, so some rows are read."""
    shape = schema.array.shape if schema.array else (3, *schema.image.size) if schema.image else ()
    rows = min(_SAMPLED_ROWS if schema.image is None else 1, max(2, _SAMPLED_VALUES // schema.num_features))
    if (batch := _some_rows(data, rows)) and is_pair(batch) and isinstance(batch[0], Tensor):
        return _for_sample(batch[0], head)
    model = _for_shape(shape, head)
    if schema.array and schema.array.dtype == "uint8":
        model.inputs.scale.fill_(1 / 255)
    return model


def _for_own(given: object) -> Network:
    """A user's data set has no schema, so its samples tell. As in `fit`, integer labels are classes."""
    data = from_dataset(given) if holds_samples(given) and not isinstance(given, IterableDataset) else None
    batch = _some_rows(data, _SAMPLED_ROWS)
    if data is None or not (is_pair(batch) and all(isinstance(part, Tensor) for part in batch)):
        raise ValueError(
            "models.default takes data that rowfeed read with label=, or a data set with a length whose "
            "samples are (array, label). For a generator or anything else, pass fit an nn.Module of your own."
        )
    x, y = batch[0], signed(batch[1])
    model = _for_sample(x, _own_head(y, data))
    if y.is_floating_point():
        amounts = y.reshape(len(y), -1).float()
        set_outputs(model, amounts.mean(0), amounts.std(0))
    return model


def _own_head(y: Tensor, data: Dataset | Stream) -> dict[str, Any]:
    if y.is_floating_point() or y[0].numel() > 1:
        return {"outputs": y[0].numel(), "flat": y.ndim == 1}
    # Every label is read, since a rare class may be the last.
    last = max(1, int(y.max()))
    with suppress(TypeError, ValueError):  # a collate_fn may be what makes numbers of them
        last = max(last, int(data.labels.max())) if isinstance(data, Dataset) else last
    if last > max(len(data) if isinstance(data, Dataset) else 0, _MOST_UNSEEN_CLASSES):
        raise ValueError(f"Integer labels are class numbers, and one is {last:,}. Give amounts as floats.")
    return {"outputs": last + 1, "flat": False}


def _for_sample(x: Tensor, head: dict[str, Any]) -> Network:
    model = _for_shape(tuple(x.shape[1:]), head)
    if len(x) > 1:
        values = x.double().reshape(-1, len(model.inputs.scale))
        set_scaling(model.inputs, values.mean(0).tolist(), values.std(0).tolist())
    return model


def _for_shape(shape: tuple[int, ...], head: dict[str, Any]) -> Network:
    return for_picture(shape, head) or mlp(int(np.prod(shape)), [], 0, None, head)


def _some_rows(data: object, count: int) -> Any:
    """A batch from all over a `Dataset`, as its transform and maps leave it, or None."""
    if not (isinstance(data, Dataset) and len(data)):
        return None
    with random_state_kept():
        return data.without_augmentation()[np.linspace(0, len(data) - 1, min(count, len(data))).astype(int)]
