"""`like=`: finding a schema's columns in another table."""

from collections.abc import Mapping
from dataclasses import replace

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, listed, quoted, warn
from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.label_lists import LabelLists
from rowfeed.schema.features.media.image import Image
from rowfeed.schema.features.sequence import SequenceFeature
from rowfeed.schema.features.target import Target
from rowfeed.schema.features.text import Text
from rowfeed.schema.features.texts.target import target_texts, without_target_text
from rowfeed.schema.infer.media.options import MEDIA_OPTIONS, media_like
from rowfeed.schema.infer.options import (
    ColumnChoices,
    GivenMarks,
    check_choices,
    date_formats,
    given_marks,
    label_map_of,
    na_values_of,
)
from rowfeed.schema.infer.padded.item_marks import item_amount
from rowfeed.schema.infer.padded.options import check_lengths, lengths_of, names_of, text_of
from rowfeed.schema.infer.respelling import with_spellings
from rowfeed.schema.infer.spellings import NumberMarks
from rowfeed.schema.infer.tokenizers import loaded, warn_of_sampling
from rowfeed.schema.naming import ColumnNames, as_list
from rowfeed.schema.ops.cells import ColumnType
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnRequest, TableSummary
from rowfeed.schema.values import Spelling


def names_like(schema: Schema, count: int) -> tuple[str, ...] | None:
    """Names for the `count` columns of a file without a header, which may lack the label and the weight."""
    labels = schema.target.names if schema.target else target_texts(schema)
    for absent in ((), labels, (*labels, schema.weight)):
        if len(names := tuple(name for name in schema.columns if name not in absent)) == count:
            return names
    return None


def matched(schema: Schema, choices: ColumnChoices, columns: ColumnNames) -> tuple[Schema, dict[str, int]]:
    """`schema` less any label and weight that the table lacks, and the positions of its columns."""
    check_choices(choices)
    _check_agrees(schema, choices)
    check_lengths(choices, [*schema.texts, *schema.sequences])
    schema = _with_lists_in_cells(schema, columns)
    found = {name: columns.find(name) for name in schema.used_columns}
    for feature in schema.features:
        if option := MEDIA_OPTIONS.get(type(feature)):
            name = feature.columns[0]
            found[name] = columns.resolve_one(option, choices.get(option)) or found[name]
    if absent := [name for name in _input_columns(schema) if found[name] is None]:
        raise columns.missing(absent[0], "like=")
    if absent := [name for name, kind in columns.types.items() if kind.is_absent]:
        warn(f"{columns.path}: no row was seen with {listed(absent)}, which like= names. That makes gaps.")
    dropped = {columns.find(name) for name in as_list(choices.get("drop")) if isinstance(name, str)} - {None}
    if schema.mask and found[schema.mask.name] in {None, *dropped}:
        schema = schema.without_label()
    for name in target_texts(schema):
        found[name] = columns.resolve_one("text_target", choices.get("text_target")) or found[name]
        if found[name] in {None, *dropped}:
            schema = without_target_text(schema)
    if target := schema.target:
        if None in (found[name] for name in target.names):
            found |= _renamed_labels(target.names, choices, columns, set(found.values()))
        labels = [found[name] for name in target.names]
        if dropped.intersection(labels) or not any(labels):
            schema = schema.without_label()
        elif None in labels:
            raise columns.missing(target.names[labels.index(None)], "like=")
        else:
            target = target_like(target, choices, columns.types[str(labels[0])])
            has_weight = schema.weight and found[schema.weight] not in {None, *dropped}
            schema = (schema if has_weight else schema.without_label()).with_feature(target)
    formats = date_formats(choices, columns)
    numbers = tuple(
        replace(column, date_format=formats[name]) if column.date_format and name in formats else column
        for column, name in ((column, found[column.name]) for column in schema.numbers)
    )
    missing = choices.get("missing", schema.missing)
    schema = schema.with_feature(replace(schema.tabular, numbers=numbers, missing=missing))
    if schema.texts:
        choices = choices | {"tokenizer": loaded(choices.get("tokenizer", "auto"))}
    schema = replace(
        schema,
        features=tuple(_feature_like(feature, choices) for feature in media_like(schema.features, choices)),
        na_values=na_values_of(choices, schema.na_values),
    )
    schema = _with_item_marks(schema, given_marks(choices, columns), found)
    for name in schema.used_columns:
        columns.check_usable(str(found[name]))
    return schema, {name: columns.positions[str(found[name])] for name in schema.used_columns}


def _with_item_marks(schema: Schema, given: GivenMarks, found: Mapping[str, str | None]) -> Schema:
    """Marks that are given go before those of training. No error would show that "1,5" is not two items."""
    requests = {}
    for sequence in schema.sequences:
        marks = NumberMarks(Spelling(), *given.of(str(found[sequence.name])))
        if sequence.number and marks.of_the_user:
            amount = item_amount(marks)
            requests[sequence.name] = ColumnRequest(0, amount=amount, lists=sequence.lists.beside(amount))
    return with_spellings(schema, requests) if requests else schema


def _with_lists_in_cells(schema: Schema, columns: ColumnNames) -> Schema:
    """The labels `y[0]`, `y[1]` and so on, which were stored as a list, may be the text of one cell here."""
    if not schema.target or schema.task != "multilabel" or old_rules():
        return schema
    names = schema.target.names
    lists = LabelLists((names[0].removesuffix("[0]"),), "multilabel", width=len(names), separator=" ")
    if lists.outputs != names or columns.find(names[0]) or not columns.find(lists.names[0]):
        return schema
    return schema.with_features(lists if each is schema.target else each for each in schema.features)


def target_like(target: Target, choices: ColumnChoices, kind: ColumnType) -> Target:
    """`target` for a table whose label has this type, and so may number the same classes in its own way."""
    if isinstance(target, LabelLists):
        return replace(target, gaps=na_values_of(choices, target.gaps))
    label_map = dict(target.label_map) | label_map_of(choices)
    names = [str(label) for label in kind.classes if kind.stored == "number"]
    names = [name if Spelling().number(name) is not None else label_map.get(name, name) for name in names]
    known = [str(label) for label in target.classes]
    if kind.stored == "number" and not target.class_values:  # the class "1.0" or "True" is then the number 1
        label_map = {
            name: name for name in known if not name.isdigit() and Spelling().number(name) is not None
        } | label_map
    if _goes_by_number(target, kind):
        if not choices.get("label_map"):
            _doubt_numbering(target, names)
    elif {*names} & {*known} and (names != known or target.label_map or not target.class_values):
        if isinstance(kind.classes[0], str) and (unseen := [name for name in names if name not in known]):
            raise DataError(
                f"its label has the classes {listed(unseen)}, which are not among the known ones: "
                f"{listed(known)}. Pass label_map= to rename them."
            )
        cells = dict(zip(known, map(str, target.class_values or known), strict=True))
        label_map |= {str(number): cells[name] for number, name in enumerate(names) if name in cells}
        label_map |= label_map_of(choices)
    return replace(target, label_map=tuple(label_map.items()))


def _goes_by_number(target: Target, kind: ColumnType) -> bool:
    """Release 0.1 knew the classes of a Parquet file only by their stored numbers, and so do its models."""
    stored = range(len(kind.classes) if kind.stored == "number" else 0)
    are_stored = all(type(label) is int and label in stored for label in target.classes)
    return bool(target.classes and are_stored and isinstance(kind.classes[0], str))


def _doubt_numbering(target: Target, names: list[str]) -> None:
    moved = {number: int(name) for number, name in enumerate(names) if name.isdecimal()}
    moved = {number: name for number, name in moved.items() if name != number}
    if moved and {*moved.values()} <= {*target.classes}:
        number, name = next(iter(moved.items()))
        warn(
            f"The label {quoted(target.names[0])} stores the class {quoted(str(name))} as {number}, and is "
            f"read as {number}. Pass label_map={moved} if the training data's numbers were the names, or "
            "label_map={0: 0} if they were stored as these are."
        )


def check_labelled(schema: Schema, facts: TableSummary, spelling: Spelling) -> None:
    """Refuse a test file that has a stand-in, such as -1, for every label. Skipping would leave no rows."""
    target = schema.target
    if not target or not facts.keys() >= {*target.names}:
        return
    for name in target.names:
        column = facts[name]
        if column.has_values:
            is_stand_in = len({spelling.number(cell) or cell for cell in column.values}) == 1
            is_stand_in = is_stand_in and not any(target.knows(cell, spelling) for cell in column.values)
            is_stand_in &= target.task == "classification" or not column.numbers
        elif isinstance(target, LabelLists):
            return
        else:
            is_stand_in = not column.numbers or (target.task == "multilabel" and column.high < 0)
        if not is_stand_in or column.filled < 2:
            return
    found = column.values[0] if column.values else column.words.text or f"{column.low:g}"
    names = ", ".join(quoted(name, None) for name in target.names)
    is_table = bool(schema.columns) or not (schema.image or schema.array)
    remedy = f"drop=[{names}]" if is_table else "like=train.schema.without_label() and no label="
    raise DataError(
        f"no row has a label that the training data could have: they hold {quoted(found)}.\n"
        f"Pass {remedy} if this data has no labels, or label_map= to rename them.",
        column=target.names[0],
    )


def _feature_like(feature: Feature, choices: ColumnChoices) -> Feature:
    if isinstance(feature, SequenceFeature):
        missing = choices.get("missing", feature.missing) if feature.number else feature.missing
        return replace(feature, missing=missing, **lengths_of(choices, [feature.name]))
    return _text_like(feature, choices) if isinstance(feature, Text) else feature


def _text_like(text: Text, choices: ColumnChoices) -> Text:
    lengths, given = lengths_of(choices, names_of(text)), text_of(text.name, names_of(text), choices)
    lengths["min_width"] = min(text.min_width, lengths.get("max_length") or text.min_width)
    if "max_length" in lengths:
        lengths["limit_is_tokenizers"] = False
    elif given.limit_is_tokenizers and given.max_length == text.max_length and text.function is None:
        lengths["limit_is_tokenizers"] = True  # JSON keeps neither this nor the function
    text = replace(text, function=text.function or given.function, **lengths)
    warn_of_sampling(text)
    if given.function is not None and not old_rules():
        # Only the settings: another version of the library may write the same tokenizer differently.
        settings = ("truncation_side", "padding_side", "split_special_tokens")
        asked = replace(text, **{setting: getattr(given, setting) for setting in settings})
        if difference := Schema(text=text).difference(Schema(text=asked)):
            warn(f"like= reads text as in training, and so overrules tokenizer= in {difference}.")
    return text


def _renamed_labels(
    names: tuple[str, ...], choices: ColumnChoices, columns: ColumnNames, taken: set[str | None]
) -> dict[str, str]:
    """The columns that `label=` names, where the labels go by other names in this table."""
    given = as_list(choices.get("label"))
    if given == list(names):
        return {}
    labels = columns.resolve("label", given)
    fit = len(labels) == len(names) and taken.isdisjoint(labels)
    return dict(zip(names, labels, strict=True)) if fit else {}


def _input_columns(schema: Schema) -> list[str]:
    return [name for feature in schema.features if feature.is_input for name in feature.columns]


def _check_agrees(schema: Schema, choices: ColumnChoices) -> None:
    """The schema settles the columns. Its choices may be repeated, but not contradicted."""
    inputs = _input_columns(schema)
    if schema.array or not inputs or (inputs == [Image.name] and choices.get("image") is None):
        raise ValueError("like= was given data that has no columns, such as images or arrays.")
    settled = {"standardize": schema.standardize, "one_hot": schema.one_hot, "task": schema.task}
    clashes = [option for option, ours in settled.items() if choices.get(option) not in (None, ours)]
    others = set(schema.columns)
    forbidden = {
        "drop": set(inputs),
        "features": others - set(inputs) - set(as_list(choices.get("drop"))),
        "label": others - set(as_list(schema.label)) if schema.target else set(),
        "numeric": {*schema.categorical, *(one.name for one in schema.sequences if one.ids)},
        "categorical": {*schema.numeric, *(one.name for one in schema.sequences if one.number)},
        "sequences": others - {one.name for one in schema.sequences},
    }
    clashes += [option for option, names in forbidden.items() if names & {*as_list(choices.get(option))}]
    known = {MEDIA_OPTIONS.get(type(feature)) for feature in schema.features}
    clashes += [one for one in MEDIA_OPTIONS.values() if choices.get(one) is not None and one not in known]
    if choices.get("text_target") is not None and not target_texts(schema):
        clashes.append("text_target")
    if as_list(choices.get("label")) and target_texts(schema):
        clashes.append("label")
    if clashes:
        raise ValueError(
            f"{clashes[0]}={quoted(choices.get(clashes[0]))} contradicts like=, which reads the file as the "
            "training data was read. Leave it out."
        )
