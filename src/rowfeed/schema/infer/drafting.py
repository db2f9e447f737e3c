"""Between roles and schemas: which columns a schema has, before their statistics are known."""

from collections.abc import Mapping, Sequence
from typing import Any

from rowfeed.compat import old_rules
from rowfeed.errors import DataError, listed, quoted
from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.tabular import NumberColumn, Tabular
from rowfeed.schema.features.text import Text
from rowfeed.schema.features.texts.target import target_texts
from rowfeed.schema.infer.labels import Tell, table_target
from rowfeed.schema.infer.options import MOST_CLASSES, ColumnOptions
from rowfeed.schema.infer.padded.sequences import drafted_category, drafted_sequences
from rowfeed.schema.infer.roles import Role, role_of, sequences_advice
from rowfeed.schema.naming import as_list
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnRequest, TableSummary, vocabulary_bytes
from rowfeed.schema.values import Spelling

NOT_CHOSEN = Role("left out", "it was not chosen")
MOST_COLUMNS = 250_000
WIDEST_ONE_HOT = 20_000
_VALUES_COMPARED = 1000
_NAME_THEM = "Name the columns to use in features=, or one of free text in text=."


def judge_roles(
    options: ColumnOptions, facts: TableSummary, spelling: Spelling, *, is_indexed: bool
) -> dict[str, Role]:
    """Every column's role, in the order of the file. An indexed table of labels alone can become windows."""
    roles = dict.fromkeys(options.types, NOT_CHOSEN)
    for name in options.candidates:
        if unusable := options.types[name].unusable:
            roles[name] = Role("left out", unusable)
        else:
            roles[name] = role_of(name, facts[name], options, spelling)
    roles |= _each(options.labels, "label") | _each(options.weight, "weight")
    if options.texts or options.sequences or options.media:
        roles |= _padded_roles([*options.texts, *options.sequences]) | _media_roles(options.media)
    elif (options.candidates or not (is_indexed and options.labels)) and all(
        roles[name].kind == "left out" for name in options.candidates
    ):
        reasons = [f"{quoted(name)}, as {roles[name].reason}" for name in options.candidates[:6]]
        longest = {name: len(facts[name].words.text) for name in options.candidates if name in facts}
        advice = _NAME_THEM
        if any(longest.values()):
            prose = max(longest, key=lambda name: longest[name])
            advice = f"Pass text={quoted(prose)} to train on free text, or name the columns in features=."
        raise DataError(
            f"no column is left to be a feature{'. Left out: ' if reasons else ''}"
            f"{'; '.join(reasons)}.\n{advice}{sequences_advice(options.candidates, roles, facts)}"
        )
    return roles


def check_features(schema: Schema, path: str | None = None) -> None:
    """Refuse the rows of a table of labels alone as samples."""
    if not any(one.is_input and (not isinstance(one, Tabular) or one.columns) for one in schema.features):
        raise DataError(
            f"no column is left to be a feature.\n{_NAME_THEM} To forecast the label from its own history, "
            "make windows with past= and future=.",
            path=path,
        )


def draft_schema(
    roles: Mapping[str, Role],
    options: ColumnOptions,
    facts: TableSummary,
    spelling: Spelling,
    tell: Tell,
) -> Schema:
    """Its features are yet to be fitted."""
    kinds = {name: roles[name].kind for name in options.candidates}
    return Schema(
        numbers=tuple(
            NumberColumn(name, date_format=facts[name].request.date_format or None)
            for name, kind in kinds.items()
            if kind in ("numeric", "date")
        ),
        categories=tuple(
            drafted_category(name, options, facts) for name, kind in kinds.items() if kind == "categorical"
        ),
        features=[*options.media, *options.texts, *drafted_sequences(options, facts)],
        target=table_target(options, facts, spelling, tell) if options.labels else None,
        weight=options.weight,
        standardize=options.standardize,
        one_hot=options.one_hot,
        missing=options.missing,
        na_values=options.na_values,
        decimal=spelling.decimal,
        thousands=spelling.thousands,
        columns=tuple(roles),
        amounts=[(name, column.request.amount) for name, column in facts.items() if column.request.amount],
    )


def check_width(candidates: Sequence[str]) -> None:
    """Opening takes some kilobytes for each."""
    if len(candidates) > MOST_COLUMNS and not old_rules():
        raise DataError(
            f"there are {len(candidates):,} columns, and the limit is {MOST_COLUMNS:,}. Name fewer in "
            "features=, or save the numbers as one array, and call read_npy or read_hdf5."
        )


def check_one_hot(schema: Schema) -> None:
    if schema.one_hot and sum(schema.cardinalities) > WIDEST_ONE_HOT:
        widest = sorted(schema.categories, key=lambda column: -column.cardinality)
        raise DataError(
            f"one_hot=True would add {sum(schema.cardinalities):,} columns, and the limit is "
            f"{WIDEST_ONE_HOT:,}. The widest are {listed([column.name for column in widest], 3)}. "
            "Pass a smaller max_categories=, a larger min_count=, or drop=."
        )


def roles_in(schema: Schema) -> dict[str, Role]:
    roles = {column.name: Role("date" if column.date_format else "numeric") for column in schema.numbers}
    roles |= _each(schema.categorical, "categorical") | _padded_roles([*schema.texts, *schema.sequences])
    roles |= _media_roles(schema.features)
    return roles | _each(schema.label, "label") | _each(schema.weight, "weight")


def _padded_roles(features: Sequence[Feature]) -> dict[str, Role]:
    return {
        name: Role("text" if isinstance(feature, Text) else "sequence")
        for feature in features
        for name in feature.columns
    }


def _media_roles(features: Sequence[Feature]) -> dict[str, Role]:
    return {name: role for one in features for name, role in _each(one.media_columns[:1], one.kind).items()}


def _each(names: Any, kind: Any) -> dict[str, Role]:
    return dict.fromkeys(as_list(names), Role(kind))


def requests_like(schema: Schema, positions: Mapping[str, int]) -> dict[str, ColumnRequest]:
    """What shows whether another table fits `schema`."""
    by_lookup = schema.target and schema.target.is_looked_up
    wanted = dict.fromkeys(as_list(schema.label), (MOST_CLASSES if by_lookup else 0, ""))
    wanted |= dict.fromkeys([*as_list(schema.weight), *target_texts(schema)], (0, ""))
    wanted |= {column.name: (0, column.date_format or "") for column in schema.numbers}
    wanted |= {column.name: (_VALUES_COMPARED, "") for column in schema.categories if column.values}
    wanted |= {
        one.name: (_VALUES_COMPARED * bool(one.ids and one.ids.values), "") for one in schema.sequences
    }
    amounts, lists = dict(schema.amounts), {one.name: one.lists for one in schema.sequences}
    return {
        name: ColumnRequest(
            positions[name], most, dates, "", vocabulary_bytes(most), amounts.get(name), lists.get(name)
        )
        for name, (most, dates) in wanted.items()
    }
