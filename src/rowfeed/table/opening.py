"""From a table's files to a source: survey the columns, judge them, settle the bad rows, fit the schema."""

from dataclasses import dataclass, replace

import numpy as np

from rowfeed.arrays import Indices
from rowfeed.errors import DataError, warn
from rowfeed.order.views import AllRows, RowView, usable_rows
from rowfeed.schema.faults import FaultMessage
from rowfeed.schema.features.text import suited_tokenizer
from rowfeed.schema.infer.alike import matched
from rowfeed.schema.infer.choices import ColumnChoices
from rowfeed.schema.infer.drafting import check_one_hot, draft_schema, judge_roles, requests_like, roles_in
from rowfeed.schema.infer.labels import MOST_CLASSES, label_request
from rowfeed.schema.infer.options import ColumnOptions, column_options
from rowfeed.schema.infer.roles import Role, better_request, first_request
from rowfeed.schema.infer.statistics import Fitter, uses_statistics
from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnRequest, SummaryRequest, TableSummary
from rowfeed.schema.values import conventions
from rowfeed.table.bad_rows import BadRows, Checker, skipping_report
from rowfeed.table.source import BadRow
from rowfeed.table.table import Table, TableFiles
from rowfeed.table.table_source import Refit, Report, TableSource
from rowfeed.table.warnings import gap_warning, label_warnings, role_warnings, unseen_warning

_NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class OnError:
    skips: bool
    max_bad_fraction: float


def open_table(
    table: TableFiles, choices: ColumnChoices, like: Schema | None, on_error: OnError
) -> TableSource:
    opening = _Opening(table, on_error)
    try:
        source = opening.fresh(choices) if like is None else opening.alike(like, choices)
    except DataError as error:
        if error.path is not None:
            raise
        raise DataError(error.problem, path=table.name, column=error.column) from None
    gaps = "" if choices.get("missing") else gap_warning(table.name, source.schema, opening.facts)
    for message in filter(None, [*opening.warnings, gaps]):
        warn(message)
    return source


class _Opening:
    stored: Table
    summary_request: SummaryRequest
    facts: TableSummary
    good: RowView

    def __init__(self, table: TableFiles, on_error: OnError) -> None:
        self.table, self.on_error = table, on_error
        self.columns = ColumnNames(table.names, table.name, table.repeated)
        self.warnings: list[str] = []
        self.skipped: Indices = _NO_ROWS
        self.bad_rows: BadRows | list[BadRow] = []

    def fresh(self, choices: ColumnChoices) -> TableSource:
        table, positions = self.table, self.columns.positions
        options = column_options(choices, self.columns)
        for name in (
            *options.named,
            *options.labels,
            options.weight,
            options.text.name if options.text else None,
        ):
            if name is not None and name in table.unusable:
                raise DataError(f"it cannot be used, as {table.unusable[name]}.", column=name)
        options = self._scan_for(options)
        roles = judge_roles(table.names, options, self.facts, table.types, table.unusable, table.spelling)
        fitter = Fitter(options.min_count, options.max_categories, options.max_vocab)
        # Bad rows may change the draft, so only the second one gives warnings.
        self._settle_bad_rows(
            draft_schema(roles, options, self.facts, table.spelling, lambda _: None), positions
        )
        draft = draft_schema(roles, options, self.facts, table.spelling, self.warnings.append)
        schema = fitter.fit(draft, self.facts)
        check_one_hot(schema)
        self.warnings += role_warnings(table.name, roles, options, self.facts)
        self.warnings += label_warnings(schema, options, self.facts, self.stored, self.good)
        used = set(schema.used_columns)
        requests = {name: request for name, request in self.summary_request.requests.items() if name in used}
        requests |= {name: ColumnRequest(positions[name]) for name in options.labels}
        refit = (
            Refit(fitter, self.summary_request.of(requests)) if uses_statistics(schema, self.facts) else None
        )
        return self._source(schema, positions, roles, refit)

    def alike(self, like: Schema, choices: ColumnChoices) -> TableSource:
        table = self.table
        schema, positions = matched(like, choices, self.columns)
        for name, position in positions.items():
            if reason := table.unusable.get(table.names[position]):
                raise DataError(f"it cannot be used, as {reason}.", column=name)
        self._scan(SummaryRequest(requests_like(schema, positions), schema.na_values, table.spelling))
        if schema.target and all(self._is_empty(name, schema) for name in schema.target.names):
            schema = schema.without_label()
        self._settle_bad_rows(schema, positions, is_settled=True)
        self.warnings.append(unseen_warning(table.name, schema, self.facts))
        roles = dict.fromkeys(table.names, Role("left out", "like= does not use it"))
        roles |= {table.names[positions[name]]: role for name, role in roles_in(schema).items()}
        return self._source(schema, positions, roles, None)

    def _is_empty(self, label: str, schema: Schema) -> bool:
        """A test set's label column may hold only blanks, or only a mark such as "?"."""
        facts = self.facts[label]
        return facts.filled == facts.markers.cells and not {*facts.values} & {*(schema.classes or ())}

    def _scan_for(self, options: ColumnOptions) -> ColumnOptions:
        """Scan with probes guessed from the first rows, and look again where a guess was wrong."""
        table, positions = self.table, self.columns.positions
        candidates = [name for name in options.candidates if name not in table.unusable]
        plain = {
            name: ColumnRequest(positions[name]) for name in (*candidates, options.weight) if name is not None
        }
        glance = SummaryRequest(
            plain | {n: ColumnRequest(positions[n], 1) for n in options.labels},
            options.na_values,
            table.spelling,
        )
        text, summary = options.text, glance.blank()
        head = table.head([*glance.positions, *([positions[text.name]] if text else [])])
        summary.add(head)
        first = glance.facts(summary)
        requests = plain | {n: first_request(n, first[n], options, table.types.get(n)) for n in candidates}
        requests |= {name: label_request(first[name], options) for name in options.labels}
        if text and text.tokenizer == "auto":
            sample = head.texts(positions[text.name], conventions((), table.spelling))
            text = replace(text, tokenizer=suited_tokenizer(sample))
        if text and text.is_native:
            requests[text.name] = ColumnRequest(
                positions[text.name], options.max_vocab, tokenizer=str(text.tokenizer)
            )
        self._scan(glance.of(requests))
        for _ in range(2):  # dates that turn out not to be are counted in the second round
            if again := self._better_requests(candidates, options):
                second = self.summary_request.of(again)
                self.facts |= second.facts(self.stored.summarize(self.good, second))
                self.summary_request = self.summary_request.of({**self.summary_request.requests, **again})
        return replace(options, text=text)

    def _better_requests(self, candidates: list[str], options: ColumnOptions) -> dict[str, ColumnRequest]:
        requests = {
            name: request
            for name in candidates
            if (request := better_request(name, self.facts[name], options))
        }
        if len(options.labels) == 1 and options.task is None:
            label = self.facts[options.labels[0]]
            if label.words.cells and not label.request.most_values:
                requests[options.labels[0]] = ColumnRequest(label.request.position, MOST_CLASSES)
        return requests

    def _scan(self, summary_request: SummaryRequest) -> None:
        self.stored, summary = self.table.scan(summary_request, self.on_error.skips)
        if not len(self.stored):
            raise DataError("there are no rows of data.")
        self.summary_request, self.facts = summary_request, summary_request.facts(summary)
        self.good = AllRows(len(self.stored))

    def _settle_bad_rows(
        self, schema: Schema, positions: dict[str, int], *, is_settled: bool = False
    ) -> None:
        """Raise for the first bad row, or leave them all out and summarise the rest."""
        checker = Checker(self.stored, schema, positions)
        bad = checker.bad_rows(self.facts, self.good, first_only=not self.on_error.skips)
        if not len(bad):
            return
        (first,) = checker.explain(bad[:1])
        if not self.on_error.skips:
            raise self._noted(first.message, int(bad[0]), is_settled).error(*first.place)
        self.warnings.append(
            skipping_report(first, len(bad), len(self.stored), self.on_error.max_bad_fraction)
        )
        self.skipped, self.bad_rows = bad, BadRows(checker, bad)
        self.good = usable_rows(len(self.stored), bad)
        self.facts = self.summary_request.facts(self.stored.summarize(self.good, self.summary_request))

    def _noted(self, message: FaultMessage, row: int, is_settled: bool) -> FaultMessage:
        """With the note that suits the whole column. A type that `like=` has settled cannot be changed."""
        if is_settled:
            return message._replace(note="")
        stray = [facts.words for facts in self.facts.values() if facts.numbers and facts.words.cells == 1]
        if row == 0 and message.note and sum(words.row == 0 for words in stray) > 1:
            return message._replace(note="This looks like a row of units or of names, not of data.")
        return message

    def _source(
        self, schema: Schema, positions: dict[str, int], roles: dict[str, Role], refit: Refit | None
    ) -> TableSource:
        source = TableSource(
            self.stored,
            self.columns,
            schema,
            positions,
            skipped=self.skipped,
            bad_rows=self.bad_rows,
            refit=refit,
        )
        facts = {self.table.names[column.request.position]: column for column in self.facts.values()}
        source.report = Report(self.table.description, roles, facts)
        return source
