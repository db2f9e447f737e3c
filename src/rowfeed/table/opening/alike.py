"""`like=`: opening a table to be read as the training data was."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.compat import old_rules
from rowfeed.order.views import Listed, RowView, without_rows
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.tabular import Tabular
from rowfeed.schema.features.windows import WindowColumns
from rowfeed.schema.infer.alike import matched
from rowfeed.schema.infer.drafting import requests_like, roles_in
from rowfeed.schema.infer.first_rows import FirstRows
from rowfeed.schema.infer.options import ColumnChoices, GivenMarks, given_marks
from rowfeed.schema.infer.padded.item_marks import doubt_of_trained_commas
from rowfeed.schema.infer.respelling import number_columns, respelled, with_spellings
from rowfeed.schema.infer.roles import Role
from rowfeed.schema.infer.spellings import NumberMarks
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import SummaryRequest
from rowfeed.schema.values import conventions
from rowfeed.table.bad_rows import Checker
from rowfeed.table.opening.steps import Opening
from rowfeed.table.opening.warnings import unseen_warning
from rowfeed.table.source import TableSource


def open_alike(opening: Opening, like: Schema, choices: ColumnChoices) -> TableSource:
    schema, positions = matched(like, choices, opening.columns)
    # What the file stores as numbers has no spelling.
    types = list(opening.files.columns.values())
    spelled = [(name, amount) for name, amount in schema.amounts if name in positions]
    schema = replace(
        schema, amounts=tuple(pair for pair in spelled if types[positions[pair[0]]].stored != "number")
    )
    opening.scan(SummaryRequest(requests_like(schema, positions), schema.na_values, opening.files.spelling))
    given = given_marks(choices, opening.columns)
    decoder = Decoder(_respelled(opening, schema, given), positions, opening.root)
    _doubt_commas(opening, decoder.schema, positions, given)
    _pass_over_future(opening, decoder)
    decoder = opening.settled(opening.with_mask_judged(decoder, is_like=True))
    opening.warnings.append(unseen_warning(opening.files.name, decoder.schema, opening.facts))
    roles = dict.fromkeys(opening.columns.names, Role("left out", "like= does not use it"))
    roles |= {opening.columns.names[positions[key]]: role for key, role in roles_in(decoder.schema).items()}
    return opening.source(decoder, roles)


def _respelled(opening: Opening, schema: Schema, given: GivenMarks) -> Schema:
    """`schema`, with another spelling for each column that its own does not read."""
    files, marks = opening.files, {}
    for name in () if old_rules() else number_columns(schema):
        facts = opening.facts[name]
        own = NumberMarks(files.spelling, *given.of(opening.columns.names[facts.request.position]))
        if facts.words.cells or not own.allows(*(facts.request.amount or files.spelling)[:2]):
            marks[name] = own
    if not marks:
        return schema
    request = opening.request.of({name: opening.request.requests[name] for name in marks})
    first = FirstRows(files.head(request.positions).native, request)
    searches = {name: respelled(opening.facts[name], first.cells(name), marks[name]) for name in marks}
    found = opening.searched(searches, dict.fromkeys(searches))
    opening.adopt(found)
    return with_spellings(schema, {name: facts.request for name, facts in found.items()})


def _doubt_commas(opening: Opening, schema: Schema, positions: Mapping[str, int], given: GivenMarks) -> None:
    """No error would show that "1,5" is not two items."""
    lists = [one.name for one in schema.sequences if one.number and one.name not in dict(schema.amounts)]
    files = opening.files
    for name in lists if files.spelling.decimal == "," else ():
        if not NumberMarks(files.spelling, *given.of(opening.columns.names[positions[name]])).of_the_user:
            head, plain = files.head([positions[name]]).native, conventions((), files.spelling)
            opening.warnings.append(doubt_of_trained_commas(name, head.texts(positions[name], plain)))


def _pass_over_future(opening: Opening, decoder: Decoder) -> None:
    """Windows read only the known columns of a row that has no label, so its other gaps do not count."""
    schema, wanted = decoder.schema, decoder.schema.feature(WindowColumns)
    if not (wanted and wanted.target and any(opening.facts[name].gaps for name in schema.numeric)):
        return

    def failing(feature: Feature, rows: RowView) -> Indices:
        return Checker(opening.table, decoder.of([feature]), True).bad_rows({}, rows)

    future = failing(wanted.target, opening.good)
    known = tuple(column for column in schema.numbers if column.name in wanted.known)
    for numbers in (Tabular(known, missing="error"), Tabular(schema.numbers, missing="nan")):
        future = np.setdiff1d(future, failing(numbers, Listed(future))) if len(future) else future
    if 0 < len(future) < len(opening.good):
        opening.good = without_rows(opening.good, future)
        opening.facts = opening.request.facts(opening.table.summarize(opening.good, opening.request))
