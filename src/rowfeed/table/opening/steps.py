"""`Opening`: the steps that every way of opening a table has in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from rowfeed import _core
from rowfeed.arrays import Indices
from rowfeed.compat import old_rules
from rowfeed.errors import DataError, warn
from rowfeed.order.views import RowView, without_rows
from rowfeed.schema.decoder import Decoder
from rowfeed.schema.faults import FaultMessage
from rowfeed.schema.features.text import LONGEST_TOKEN_BYTES, Text, suited_tokenizer
from rowfeed.schema.features.texts.target import target_texts, without_target_text
from rowfeed.schema.infer.alike import check_labelled
from rowfeed.schema.infer.drafting import check_width
from rowfeed.schema.infer.examining import Examination
from rowfeed.schema.infer.first_rows import FirstRows
from rowfeed.schema.infer.labels import Tell
from rowfeed.schema.infer.options import ColumnChoices, ColumnOptions
from rowfeed.schema.infer.padded.sequences import examined_sequence
from rowfeed.schema.infer.roles import Role
from rowfeed.schema.infer.spellings import Result, Search
from rowfeed.schema.naming import as_list
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import ColumnRequest, SummaryRequest, TableSummary
from rowfeed.schema.values import conventions
from rowfeed.storage.path_list import FileRoot
from rowfeed.table.bad_rows import BadRow, BadRows, Checker, OnError, skipping_report
from rowfeed.table.file_columns import first_absent, layout_of_files
from rowfeed.table.masks.judging import judged_mask
from rowfeed.table.source import Report, TableSource, sampled_clips
from rowfeed.table.table import Table, TableFiles


def spelling_choices(choices: ColumnChoices) -> ColumnChoices:
    given = {option: choices.get(option) for option in ("dates", "decimal", "thousands", "na_values")}
    return cast(ColumnChoices, {name: dict(v) if isinstance(v, Mapping) else v for name, v in given.items()})


class Opening:
    """As a context, it names the files in any error, and else gives the warnings."""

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

    def with_mask_judged(self, decoder: Decoder, *, is_like: bool) -> Decoder:
        if (mask := decoder.schema.mask) is None:
            return decoder
        judged = judged_mask(self.table, decoder, self.good, self.warnings.append, is_like=is_like)
        return decoder.of(judged if feature is mask else feature for feature in decoder.schema.features)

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
        self.scan(SummaryRequest(requests, decoder.schema.na_values, self.files.spelling))
        return self.settled(decoder)

    def settled(self, decoder: Decoder) -> Decoder:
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
        self.scan(of_head.of(requests))
        examined = self.searched(searches, self.facts)
        self.doubts = {name: column.doubt for name, column in examined.items() if column.doubt}
        self.adopt({name: column.facts for name, column in examined.items()})
        return replace(options, texts=texts)

    def _with_tokenizer(self, text: Text, head: _core.Rows) -> Text:
        if text.tokenizer != "auto":
            return text
        plain = conventions((), self.files.spelling)
        sample = [
            cell for name in text.shares or text.columns for cell in head.texts(self.positions[name], plain)
        ]
        return replace(text, tokenizer=suited_tokenizer(sample))

    def searched(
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

    def adopt(self, facts: TableSummary) -> None:
        """From now on, read these columns as their summaries did."""
        self.facts |= facts
        self.request = self.request.of({name: column.request for name, column in self.facts.items()})

    def _is_empty(self, label: str, schema: Schema) -> bool:
        """Whether it holds only blanks, or only a mark such as "?"."""
        if (facts := self.facts.get(label)) is None:
            return False
        return facts.filled == facts.markers.cells and not {*facts.values} & {*(schema.classes or ())}

    def scan(self, request: SummaryRequest) -> None:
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
