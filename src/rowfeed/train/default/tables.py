"""An `MLP` for the columns, texts, sequences and media of a table."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rowfeed.schema.features.sequence import SequenceFeature
from rowfeed.schema.features.text_pair import TextPair
from rowfeed.schema.schema import Schema
from rowfeed.train.default.media import media_arguments
from rowfeed.train.default.sizing import (
    DROPOUT,
    HIDDEN,
    bag_size,
    embedding_size,
    scale_by_sample,
    set_scaling,
    set_trust,
    vocabulary,
)
from rowfeed.train.networks import MLP, InputNames, MediaMLP


def for_table(schema: Schema, data: object, head: dict[str, Any]) -> MLP:
    counts = [] if schema.one_hot else schema.cardinalities
    texts = [
        {"prefix": text.prefix, "bag": bag_size(vocabulary(text)), "is_pair": isinstance(text, TextPair)}
        for text in (schema.texts if has_named_texts(schema) else ())
    ]
    words = vocabulary(schema.text) if schema.text and not texts else 0
    sequences = [_sequence_arguments(sequence, schema) for sequence in schema.sequences]
    others = {"texts": texts, "sequences": sequences, "media": media_arguments(schema)}
    model = mlp(schema.tabular.float_width, counts, words, data, head, None, **others)
    if not schema.standardize:
        set_scaling(model.inputs, [c.mean for c in schema.numbers], [c.std for c in schema.numbers])
        for sequence, summary in _of_numbers(model, schema):
            set_scaling(summary.inputs, [sequence.number.mean], [sequence.number.std])
    return model


def has_named_texts(schema: Schema) -> bool:
    """Whether `input_ids` and `attention_mask` are not all there is to its texts."""
    return any(text.prefix or isinstance(text, TextPair) for text in schema.texts)


def rescale_table(model: MLP, schema: Schema, batches: Sequence[Mapping[str, Tensor]]) -> None:
    """By what these `x` hold, in place of the schema's statistics."""
    if schema.tabular.float_width:
        scale_by_sample(model.inputs, torch.cat([x["numeric"] for x in batches]).cpu())
    for sequence, summary in _of_numbers(model, schema):
        items = torch.cat([x[sequence.name][x[sequence.mask_key].bool()] for x in batches])
        scale_by_sample(summary.inputs, items.cpu()[:, None])


def mlp(
    features: int,
    counts: list[int],
    words: int,
    data: object,
    head: dict[str, Any],
    names: InputNames | None = None,
    *,
    texts: Sequence[Mapping[str, Any]] = (),
    sequences: Sequence[Mapping[str, Any]] = (),
    media: Sequence[Mapping[str, Any]] = (),
) -> MLP:
    is_bags = not (features or counts or sequences or media or any(text["is_pair"] for text in texts))
    model: MLP = (partial(MediaMLP, media=media) if media else MLP)(
        features=features,
        embeddings=[*map(embedding_size, counts)],
        text=bag_size(words) if words else None,
        hidden=[] if is_bags else [*HIDDEN],
        dropout=DROPOUT,
        names=names,
        texts=texts,
        sequences=sequences,
        **head,
    )
    if is_bags:
        # Text alone is a product of two small matrices, which would be slow to leave zero.
        nn.init.normal_(next(model.layers.parameters()), std=0.5)
    set_trust(model, counts, data)
    return model


def _sequence_arguments(sequence: SequenceFeature, schema: Schema) -> dict[str, Any]:
    arguments: dict[str, Any] = {"name": sequence.name}
    if sequence.ids:
        arguments["embedding"] = embedding_size(sequence.cardinality)
    if sequence.shares in schema.categorical:
        column = schema.categorical.index(sequence.shares)
        start = len(schema.numbers) + sum(schema.cardinalities[:column])
        arguments |= {"one_hot": start} if schema.one_hot else {"column": column}
    return arguments


def _of_numbers(model: MLP, schema: Schema) -> list[tuple[Any, Any]]:
    """Each sequence of numbers, with its part of the model."""
    return [pair for pair in zip(schema.sequences, model.sequences, strict=True) if pair[0].number]
