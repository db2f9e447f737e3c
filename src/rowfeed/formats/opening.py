"""From a table's files to a source: survey the columns, judge them, settle the bad rows, fit the schema."""

from dataclasses import dataclass, replace

import numpy as np
import xxhash

from rowfeed.errors import DataError, warn
from rowfeed.formats.bad_rows import BadRows, Checker, GoodRows, skipping_report
from rowfeed.formats.source import BadRow
from rowfeed.formats.table import StoredRows, Table
from rowfeed.formats.table_source import Refit, Report, TableSource
from rowfeed.formats.table_warnings import gap_warning, label_warnings, role_warnings, unseen_warning
from rowfeed.schema.alike import matched
from rowfeed.schema.arrays import Indices
from rowfeed.schema.cells import conventions
from rowfeed.schema.choices import ColumnChoices
from rowfeed.schema.drafting import check_one_hot, draft_schema, judge_roles, probes_like, roles_in
from rowfeed.schema.faults import Complaint
from rowfeed.schema.naming import ColumnNames
from rowfeed.schema.roles import Role, better_probe, first_probe
from rowfeed.schema.schema import Schema
from rowfeed.schema.statistics import Fitter, uses_statistics
from rowfeed.schema.summaries import Facts, Probe, Survey
from rowfeed.schema.table_labels import MOST_CLASSES, label_probe
from rowfeed.schema.tokenizers import suited_tokenizer
from rowfeed.schema.wishes import Wishes, wishes_of

_NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class OnError:
    skips: bool
    max_bad_fraction: float


def open_table(table: Table, choices: ColumnChoices, like: Schema | None, on_error: OnError) -> TableSource:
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
    stored: StoredRows
    survey: Survey
    facts: Facts
    good: GoodRows

    def __init__(self, table: Table, on_error: OnError) -> None:
        self.table, self.on_error = table, on_error
        self.columns = ColumnNames(table.names, table.name, table.repeated)
        self.warnings: list[str] = []
        self.skipped: Indices = _NO_ROWS
        self.bad_rows: BadRows | list[BadRow] = []

    def fresh(self, choices: ColumnChoices) -> TableSource:
        table, positions = self.table, self.columns.positions
        wishes = wishes_of(choices, self.columns)
        for name in (*wishes.named, *wishes.labels, wishes.weight, wishes.text.name if wishes.text else None):
            if name is not None and name in table.unusable:
                raise DataError(f"it cannot be used, as {table.unusable[name]}.", column=name)
        wishes = self._scan_as_wished(wishes)
        roles = judge_roles(table.names, wishes, self.facts, table.types, table.unusable, table.spelling)
        fitter = Fitter(wishes.min_count, wishes.max_categories, wishes.max_vocab)
        # Bad rows may change the draft, so only the second one gives warnings.
        self._settle_bad_rows(
            draft_schema(roles, wishes, self.facts, table.spelling, lambda _: None), positions
        )
        draft = draft_schema(roles, wishes, self.facts, table.spelling, self.warnings.append)
        schema = fitter.fit(draft, self.facts)
        check_one_hot(schema)
        self.warnings += role_warnings(table.name, roles, wishes, self.facts)
        self.warnings += label_warnings(schema, wishes, self.facts, self.stored, self.good)
        used = set(schema.used_columns)
        probes = {name: probe for name, probe in self.survey.probes.items() if name in used}
        probes |= {name: Probe(positions[name]) for name in wishes.labels}
        refit = Refit(fitter, self.survey.of(probes)) if uses_statistics(schema, self.facts) else None
        return self._source(schema, positions, roles, refit)

    def alike(self, like: Schema, choices: ColumnChoices) -> TableSource:
        table = self.table
        schema, positions = matched(like, choices, self.columns)
        for name, position in positions.items():
            if reason := table.unusable.get(table.names[position]):
                raise DataError(f"it cannot be used, as {reason}.", column=name)
        self._scan(Survey(probes_like(schema, positions), schema.na_values, table.spelling))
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

    def _scan_as_wished(self, wishes: Wishes) -> Wishes:
        """Scan with probes guessed from the first rows, and look again where a guess was wrong."""
        table, positions = self.table, self.columns.positions
        candidates = [name for name in wishes.candidates if name not in table.unusable]
        plain = {name: Probe(positions[name]) for name in (*candidates, wishes.weight) if name is not None}
        glance = Survey(
            plain | {n: Probe(positions[n], 1) for n in wishes.labels}, wishes.na_values, table.spelling
        )
        text, summary = wishes.text, glance.blank()
        head = table.head([*glance.positions, *([positions[text.name]] if text else [])])
        summary.add(head)
        first = glance.facts(summary)
        probes = plain | {n: first_probe(n, first[n], wishes, table.types.get(n)) for n in candidates}
        probes |= {name: label_probe(first[name], wishes) for name in wishes.labels}
        if text and text.tokenizer == "auto":
            sample = head.texts(positions[text.name], conventions((), table.spelling))
            text = replace(text, tokenizer=suited_tokenizer(sample))
        if text and text.is_native:
            probes[text.name] = Probe(positions[text.name], wishes.max_vocab, tokenizer=str(text.tokenizer))
        self._scan(glance.of(probes))
        for _ in range(2):  # dates that turn out not to be are counted in the second round
            if again := self._better_probes(candidates, wishes):
                second = self.survey.of(again)
                self.facts |= second.facts(self.stored.summarize(self.good, second))
                self.survey = self.survey.of({**self.survey.probes, **again})
        return replace(wishes, text=text)

    def _better_probes(self, candidates: list[str], wishes: Wishes) -> dict[str, Probe]:
        probes = {
            name: probe for name in candidates if (probe := better_probe(name, self.facts[name], wishes))
        }
        if len(wishes.labels) == 1 and wishes.task is None:
            label = self.facts[wishes.labels[0]]
            if label.words.cells and not label.probe.most_values:
                probes[wishes.labels[0]] = Probe(label.probe.position, MOST_CLASSES)
        return probes

    def _scan(self, survey: Survey) -> None:
        self.stored, summary = self.table.scan(survey, self.on_error.skips)
        if not len(self.stored):
            raise DataError("there are no rows of data.")
        self.survey, self.facts = survey, survey.facts(summary)
        self.good = GoodRows(len(self.stored), _NO_ROWS, "all")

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
            raise self._noted(first.complaint, int(bad[0]), is_settled).error(*first.place)
        self.warnings.append(
            skipping_report(first, len(bad), len(self.stored), self.on_error.max_bad_fraction)
        )
        self.skipped, self.bad_rows = bad, BadRows(checker, bad)
        self.good = GoodRows(len(self.stored), bad, f"without:{xxhash.xxh3_64_hexdigest(bad.tobytes())}")
        self.facts = self.survey.facts(self.stored.summarize(self.good, self.survey))

    def _noted(self, complaint: Complaint, row: int, is_settled: bool) -> Complaint:
        """With the note that suits the whole column. A type that `like=` has settled cannot be changed."""
        if is_settled:
            return complaint._replace(note="")
        stray = [facts.words for facts in self.facts.values() if facts.numbers and facts.words.cells == 1]
        if row == 0 and complaint.note and sum(words.row == 0 for words in stray) > 1:
            return complaint._replace(note="This looks like a row of units or of names, not of data.")
        return complaint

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
        facts = {self.table.names[column.probe.position]: column for column in self.facts.values()}
        source.report = Report(self.table.description, roles, facts)
        return source
