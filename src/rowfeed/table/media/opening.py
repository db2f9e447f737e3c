"""From a `MediaTable` to a source: its target, and that target's statistics."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, counted
from rowfeed.order.views import RowView
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.target import Target
from rowfeed.schema.infer.alike import target_like
from rowfeed.schema.infer.drafting import requests_like
from rowfeed.schema.infer.labels import table_target
from rowfeed.schema.infer.options import (
    ColumnChoices,
    ColumnOptions,
    check_choices,
    column_options,
    na_values_of,
)
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.schema import Schema
from rowfeed.schema.values import EXACT_WHOLE
from rowfeed.table.bad_rows import OnError
from rowfeed.table.media.table import MediaTable, Moments, moments
from rowfeed.table.opening.steps import Opening
from rowfeed.table.opening.warnings import label_warnings
from rowfeed.table.queries import label_source
from rowfeed.table.source import TableSource, gathered_rows


def open_media(
    table: MediaTable, feature: Feature, choices: ColumnChoices, like: Schema | None, on_error: OnError
) -> TableSource:
    """`feature` reads column 0. `choices` are those about the label."""
    check_choices(choices)
    names, known = _label_names(table), like.target if like else None
    kind = table.columns[next(iter(table.labels))] if names else ColumnType()
    in_tensor = kind.stored == "object"
    if in_tensor and (choices.get("label_map") or choices.get("classes") or choices.get("na_values")):
        raise ValueError(
            f"label_map=, classes= and na_values= take one label a row, and each has {len(names)}."
        )
    schema = Schema(features=[feature], na_values=na_values_of(choices, like.na_values if like else ()))
    with Opening(table, on_error) as opening:
        opening.positions = opening.positions | {feature.columns[0]: 0}
        if names and not (known or in_tensor):
            options = column_options({**choices, "label": names, "features": ()}, table.column_names)
            if options.task == "classification":  # sets of faces have millions
                options = replace(options, most_classes=len(table) + 1)
            as_integers = table.labels[names[0]].holds_integers and not old_rules()
            decoder = Decoder(_with_inferred_target(schema, options, opening, as_integers), opening.positions)
        else:
            target = _settled_target(names, known, choices, kind)
            positions = dict(zip(target.names if target else (), cycle(range(1, len(table.labels) + 1))))
            decoder = Decoder(schema.with_features([feature, target]), {feature.columns[0]: 0, **positions})
            decoder = opening.checked(decoder, {} if in_tensor else requests_like(decoder.schema, positions))
    source = opening.source(decoder)
    if decoder.schema.task != "regression" or known:
        return source
    as_stored = all(label.type.stored in ("number", "object") for label in table.labels.values())
    if as_stored and not (len(source.skipped) or choices.get("label_map")):
        schema = _scaled(decoder.schema, table.label_moments())
    else:
        schema = _refitted(source, opening.good)
    return replace(source, decoder=decoder.of(schema.features), refit=None if like else _refitted)


def _with_inferred_target(
    schema: Schema, options: ColumnOptions, opening: Opening, as_integers: bool
) -> Schema:
    opening.scan_for(options)
    target, spelling = partial(table_target, options, as_integers=as_integers), opening.table.spelling
    schema = opening.drafted(lambda tell: schema.with_feature(target(opening.facts, spelling, tell)))
    if schema.target and max(map(abs, schema.target.class_values), default=0) >= EXACT_WHOLE:
        raise DataError("numbers from 2^53 on cannot be told apart as classes. Give the labels as text.")
    opening.warnings += label_warnings(schema, options, opening.facts, opening.table, opening.good)
    return schema


def _label_names(table: MediaTable) -> list[str]:
    widths = [(name, label.width) for name, label in table.labels.items()]
    return [f"{name}[{k}]" if width > 1 else name for name, width in widths for k in range(width)]


def _settled_target(
    names: list[str], known: Target | None, choices: ColumnChoices, kind: ColumnType
) -> Target | None:
    """The target where the labels' values have no say in it."""
    if not names:
        return None
    if known and len(known.names) != len(names):
        raise DataError(f"expected {counted(len(known.names), 'label')} a row, found {len(names)}.")
    if known:
        return target_like(known, choices, kind)
    if choices.get("task") == "classification":
        raise DataError(
            f'each row has {len(names)} labels, and task="classification" takes one. Pass '
            'task="multilabel" for 0/1 columns, or store class numbers.'
        )
    return Target(tuple(names), choices.get("task") or "regression")


def _refitted(source: TableSource, rows: RowView, _others: Sequence[RowView] = ()) -> Schema:
    labels = label_source(source)
    runs = source.table.runs(rows, labels.decoder.columns)
    return _scaled(source.decoder.schema, moments(gathered_rows(labels, run)["y"] for run in runs))


def _scaled(schema: Schema, found: Moments) -> Schema:
    assert schema.target
    mean, std = found[0].tolist(), np.where(found[1], found[1], 1.0).tolist()
    return schema.with_feature(replace(schema.target, mean=tuple(mean), std=tuple(std)))
