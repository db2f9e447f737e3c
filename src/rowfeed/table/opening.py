"""From a table's files to a source: summarise the columns, judge them, settle bad rows, fit the schema."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.compat import old_rules
from rowfeed.errors import DataError, warn
from rowfeed.order.views import Listed, RowView, without_rows
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.faults import FaultMessage
from rowfeed.schema.features.feature import Feature
from rowfeed.schema.features.tabular import Tabular
from rowfeed.schema.features.text import LONGEST_TOKEN_BYTES, Text, suited_tokenizer
from rowfeed.schema.features.texts.target import target_texts, without_target_text
from rowfeed.schema.features.windows import WindowColumns
from rowfeed.schema.infer.alike import check_labelled, matched
from rowfeed.schema.infer.drafting import (
    check_one_hot,
    check_width,
    draft_schema,
    judge_roles,
    requests_like,
    roles_in,
)
from rowfeed.schema.infer.examining import Examination
from rowfeed.schema.infer.first_rows import FirstRows
from rowfeed.schema.infer.labels import Tell
from rowfeed.schema.infer.options import ColumnChoices, ColumnOptions, GivenMarks, column_options, given_marks
from rowfeed.schema.infer.padded.item_marks import doubt_of_trained_commas
from rowfeed.schema.infer.padded.sequences import examined_sequence
from rowfeed.schema.infer.respelling import number_columns, respelled, with_spellings
from rowfeed.schema.infer.roles import Role
from rowfeed.schema.infer.spellings import NumberMarks, Result, Search
from rowfeed.schema.naming import as_list
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnRequest, SummaryRequest, TableSummary
from rowfeed.schema.values import conventions
from rowfeed.storage.path_list import FileRoot
from rowfeed.table.bad_rows import BadRow, BadRows, Checker, OnError, skipping_report
from rowfeed.table.file_columns import first_absent, layout_of_files
from rowfeed.table.masks.judging import judged_mask
from rowfeed.table.refitting import Refit, fitted
from rowfeed.table.source import Report, TableSource, sampled_clips
from rowfeed.table.table import Table, TableFiles
from rowfeed.table.warnings import gap_warning, label_warnings, role_warnings, unseen_warning


def open_table(
    files: TableFiles,
    choices: ColumnChoices,
    like: Schema | None,
    on_error: OnError,
    root: FileRoot | None = None,
) -> TableSource:
    """The paths in a column of pictures or clips start from `root`."""
    with Opening(files, on_error, root) as opening:
        source = opening.fresh(choices) if like is None else opening.alike(like, choices)
        if not choices.get("missing"):
            opening.warnings.append(gap_warning(files.name, source.decoder.schema, opening.facts))
    return replace(source, spelled_by=spelling_choices(choices))


def spelling_choices(choices: ColumnChoices) -> ColumnChoices:
    given = {option: choices.get(option) for option in ("dates", "decimal", "thousands", "na_values")}
    return cast(ColumnChoices, {name: dict(v) if isinstance(v, Mapping) else v for name, v in given.items()})


class Opening:
    """The steps of opening. As a context, it names the files in any error, and else gives the warnings."""

    table: Table
    request: SummaryRequest
    facts: TableSummary
    good: RowView

    def __init__(self, files: TableFiles, on_error: OnError, root: FileRoot | None = None) -> None:
        self.files, self.columns, self.on_error = files, files.column_names, on_error
        self.positions, self.root = self.columns.positions, root
        self.warnings: list[str] = []
        self.doubts: dict[str, str] = {}  # by column
        self.skipped: Indices = np.empty(0, np.int64)
        self.bad_rows: Sequence[BadRow] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, DataError) and error.path is None:
            raise DataError(error.problem, path=self.files.name, column=error.column) from None
        for message in filter(None, () if error else self.warnings):
            warn(message)

    def fresh(self, choices: ColumnChoices) -> TableSource:
        files, positions = self.files, self.positions
        options = self.scan_for(column_options(choices, self.columns))
        media = self._with_mask_judged(Decoder(Schema(features=options.media), positions, self.root), False)
        options = replace(options, media=[*media.schema.features])
        roles = judge_roles(options, self.facts, files.spelling, is_indexed=not files.is_sample)
        draft = self.drafted(lambda tell: draft_schema(roles, options, self.facts, files.spelling, tell))
        schema = fitted(draft, self.facts, options.limits)
        check_one_hot(schema)
        self.warnings += role_warnings(files.name, roles, options, self.facts, self.doubts)
        self.warnings += label_warnings(schema, options, self.facts, self.table, self.good)
        used = set(schema.used_columns)
        requests = {name: request for name, request in self.request.requests.items() if name in used}
        requests |= {name: requests[name]._replace(most_values=0) for name in options.labels}
        source = self.source(Decoder(schema, positions, self.root), roles)
        if not any(feature.uses_statistics(self.facts) for feature in schema.features):
            return source
        whole = {name: self.facts[name] for name in requests}
        return replace(source, refit=Refit(self.request.of(requests), options.limits, whole))

    def alike(self, like: Schema, choices: ColumnChoices) -> TableSource:
        schema, positions = matched(like, choices, self.columns)
        # What the file stores as numbers has no spelling.
        types = list(self.files.columns.values())
        spelled = [(name, amount) for name, amount in schema.amounts if name in positions]
        schema = replace(
            schema, amounts=tuple(pair for pair in spelled if types[positions[pair[0]]].stored != "number")
        )
        self._scan(SummaryRequest(requests_like(schema, positions), schema.na_values, self.files.spelling))
        given = given_marks(choices, self.columns)
        decoder = Decoder(self._respelled(schema, given), positions, self.root)
        self._doubt_commas(decoder.schema, positions, given)
        self._pass_over_future(decoder)
        decoder = self._settled(self._with_mask_judged(decoder, True))
        self.warnings.append(unseen_warning(self.files.name, decoder.schema, self.facts))
        roles = dict.fromkeys(self.columns.names, Role("left out", "like= does not use it"))
        roles |= {self.columns.names[positions[key]]: role for key, role in roles_in(decoder.schema).items()}
        return self.source(decoder, roles)

    def _with_mask_judged(self, decoder: Decoder, is_like: bool) -> Decoder:
        if (mask := decoder.schema.mask) is None:
            return decoder
        judged = judged_mask(self.table, decoder, self.good, self.warnings.append, is_like=is_like)
        return decoder.of(judged if feature is mask else feature for feature in decoder.schema.features)

    def _doubt_commas(self, schema: Schema, positions: Mapping[str, int], given: GivenMarks) -> None:
        """No error would show that "1,5" is not two items."""
        lists = [one.name for one in schema.sequences if one.number and one.name not in dict(schema.amounts)]
        for name in lists if self.files.spelling.decimal == "," else ():
            if not NumberMarks(
                self.files.spelling, *given.of(self.columns.names[positions[name]])
            ).of_the_user:
                head, plain = self.files.head([positions[name]]).native, conventions((), self.files.spelling)
                self.warnings.append(doubt_of_trained_commas(name, head.texts(positions[name], plain)))

    def _pass_over_future(self, decoder: Decoder) -> None:
        """Windows read only the known columns of a row that has no label, so its other gaps do not count."""
        schema, wanted = decoder.schema, decoder.schema.feature(WindowColumns)
        if not (wanted and any(self.facts[name].gaps for name in schema.numeric)):
            return

        def failing(feature: Feature, rows: RowView) -> Indices:
            return Checker(self.table, decoder.of([feature]), True).bad_rows({}, rows)

        future = failing(wanted.target, self.good)
        known = tuple(column for column in schema.numbers if column.name in wanted.known)
        for numbers in (Tabular(known, missing="error"), Tabular(schema.numbers, missing="nan")):
            future = np.setdiff1d(future, failing(numbers, Listed(future))) if len(future) else future
        if 0 < len(future) < len(self.good):
            self.good = without_rows(self.good, future)
            self.facts = self.request.facts(self.table.summarize(self.good, self.request))

    def drafted(self, draft: Callable[[Tell], Schema]) -> Schema:
        """Bad rows may change a draft, and its warnings."""
        told: list[str] = []
        schema = self._with_channels(draft(told.append))
        self._settle_bad_rows(Decoder(schema, self.positions, self.root), is_settled=False)
        if len(self.skipped):
            again = draft(self.warnings.append)
            return again.with_feature(schema.audio) if schema.audio else again
        self.warnings += told
        return schema

    def _with_channels(self, schema: Schema) -> Schema:
        """Clips that are not mixed have as many channels as the most in a sample of them."""
        if schema.audio is None or schema.audio.channels:
            return schema
        sizes = sampled_clips(self.table, Decoder(schema, self.positions, self.root), self.good)
        return schema.with_feature(replace(schema.audio, channels=int(sizes[:, 1].max(initial=1))))

    def checked(self, decoder: Decoder, requests: Mapping[str, ColumnRequest]) -> Decoder:
        """Scan for a schema that is settled."""
        self._scan(SummaryRequest(requests, decoder.schema.na_values, self.files.spelling))
        return self._settled(decoder)

    def _settled(self, decoder: Decoder) -> Decoder:
        """A test set's labels may all be blank, and are then left out."""
        schema = self._with_channels(decoder.schema)
        decoder = decoder.of(schema.features)
        if schema.target and all(self._is_empty(name, schema) for name in schema.target.names):
            decoder = decoder.of(schema.without_label().features)
        if any(self._is_empty(name, schema) for name in target_texts(schema)):
            decoder = decoder.of(without_target_text(schema).features)
        check_labelled(decoder.schema, self.facts, self.files.spelling)
        self._settle_bad_rows(decoder, is_settled=True)
        return decoder

    def source(self, decoder: Decoder, roles: Mapping[str, Role] | None = None) -> TableSource:
        facts = {self.columns.names[column.request.position]: column for column in self.facts.values()}
        table, report = self.table, Report(self.files.description, roles, facts) if roles else None
        if not (self.on_error.skips or table.is_sample):
            self._check_files_exist(decoder)
        return TableSource(
            table,
            decoder,
            table.fingerprint,
            self.skipped,
            self.bad_rows,
            augments=any(feature.is_random for feature in decoder.schema.features),
            report=report,
            file_layout=None if table.is_sample else layout_of_files(table, decoder, self.good),
        )

    def _check_files_exist(self, decoder: Decoder) -> None:
        if (row := first_absent(self.table, decoder, self.good)) is not None:
            (first,) = Checker(self.table, decoder, skips=True).explain(np.array([row]))
            note = "If the paths start from another folder, pass it as root=."
            raise first.message._replace(note=note).error(*first.location)

    def scan_for(self, options: ColumnOptions) -> ColumnOptions:
        """Scan for what the first rows suggest, and look again where they misled."""
        files, positions = self.files, self.positions
        candidates = [name for name in options.candidates if not options.types[name].unusable]
        check_width(candidates)
        plain = {name: ColumnRequest(positions[name]) for name in (*candidates, *as_list(options.weight))}
        labels = {name: ColumnRequest(positions[name], 1) for name in options.labels}
        of_head = SummaryRequest(plain | labels, options.na_values, files.spelling)
        padded = [positions[name] for one in (*options.texts, *options.sequences) for name in one.columns]
        head = files.head([*of_head.positions, *padded]).native
        first = FirstRows(head, of_head, files.description.get("sep"))
        searches = {name: Examination(name, first, options).run() for name in first.facts}
        for sequence in options.sequences:
            searches[sequence.name] = examined_sequence(sequence, positions[sequence.name], head, options)
        requests = {name: next(search) for name, search in searches.items()}
        texts = [self._with_tokenizer(text, head) for text in options.texts]
        most, longest = options.limits.max_vocab, 0 if old_rules() else LONGEST_TOKEN_BYTES
        for text in texts:
            for name in text.columns if text.is_native else ():
                requests[name] = ColumnRequest(positions[name], most, "", str(text.tokenizer), longest)
        self._scan(of_head.of(requests))
        examined = self._finished(searches, self.facts)
        self.doubts = {name: column.doubt for name, column in examined.items() if column.doubt}
        self._adopt({name: column.facts for name, column in examined.items()})
        return replace(options, texts=texts)

    def _with_tokenizer(self, text: Text, head: _core.Rows) -> Text:
        if text.tokenizer != "auto":
            return text
        plain = conventions((), self.files.spelling)
        sample = [
            cell for name in text.shares or text.columns for cell in head.texts(self.positions[name], plain)
        ]
        return replace(text, tokenizer=suited_tokenizer(sample))

    def _finished(
        self, searches: Mapping[str, Search[Result]], answers: Mapping[str, Any]
    ) -> dict[str, Result]:
        """Each search's result. Those that ask for one more pass share it."""
        results: dict[str, Result] = {}
        while True:
            requests = {}
            for name in searches.keys() - results.keys():
                try:
                    requests[name] = searches[name].send(answers[name])
                except StopIteration as end:
                    results[name] = end.value
            if not requests:
                return {name: results[name] for name in searches}
            request = self.request.of({name: requests[name] for name in searches if name in requests})
            answers = request.facts(self.table.summarize(self.good, request))

    def _adopt(self, facts: TableSummary) -> None:
        self.facts |= facts
        self.request = self.request.of({name: column.request for name, column in self.facts.items()})

    def _respelled(self, schema: Schema, given: GivenMarks) -> Schema:
        """`schema`, with another spelling for each column that its own does not read."""
        files, marks = self.files, {}
        for name in () if old_rules() else number_columns(schema):
            facts = self.facts[name]
            own = NumberMarks(files.spelling, *given.of(self.columns.names[facts.request.position]))
            if facts.words.cells or not own.allows(*(facts.request.amount or files.spelling)[:2]):
                marks[name] = own
        if not marks:
            return schema
        request = self.request.of({name: self.request.requests[name] for name in marks})
        first = FirstRows(files.head(request.positions).native, request)
        searches = {name: respelled(self.facts[name], first.cells(name), marks[name]) for name in marks}
        found = self._finished(searches, dict.fromkeys(searches))
        self._adopt(found)
        return with_spellings(schema, {name: facts.request for name, facts in found.items()})

    def _is_empty(self, label: str, schema: Schema) -> bool:
        """Whether it holds only blanks, or only a mark such as "?"."""
        if (facts := self.facts.get(label)) is None:
            return False
        return facts.filled == facts.markers.cells and not {*facts.values} & {*(schema.classes or ())}

    def _scan(self, request: SummaryRequest) -> None:
        self.table, summary = self.files.scan(request, self.on_error.skips)
        if not len(self.table):
            raise DataError("there are no rows of data.")
        self.request, self.facts, self.good = request, request.facts(summary), self.table.kept

    def _settle_bad_rows(self, decoder: Decoder, *, is_settled: bool) -> None:
        """Raise for the first bad row, or leave them all out and summarise the rest."""
        table, checker = self.table, Checker(self.table, decoder, self.on_error.skips)
        unmarked = target_texts(decoder.schema)  # a summary of text does not say which rows are blank
        facts = {name: column for name, column in self.facts.items() if name not in unmarked}
        if not len(bad := checker.bad_rows(facts, self.good)):
            return
        (first,), allowed = checker.explain(bad[:1]), self.on_error.max_bad_fraction
        if not self.on_error.skips:
            raise self._noted(first.message, int(bad[0]), is_settled).error(*first.location)
        self.warnings.append(skipping_report(first, len(bad), len(self.good), allowed, table.row_noun))
        self.skipped, self.bad_rows, self.good = bad, BadRows(checker, bad), without_rows(self.good, bad)
        self.facts = self.request.facts(table.summarize(self.good, self.request))

    def _noted(self, message: FaultMessage, row: int, is_settled: bool) -> FaultMessage:
        """With the note that suits the whole column. A type that `like=` has settled cannot be changed."""
        if is_settled:
            return message._replace(note="")
        stray = [facts.words for facts in self.facts.values() if facts.numbers and facts.words.cells == 1]
        if row == 0 and message.note and sum(words.row == 0 for words in stray) > 1:
            return message._replace(note="This looks like a row of units or of names, not of data.")
        return message
