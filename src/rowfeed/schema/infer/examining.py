"""The passes over one column that settle how it is read: as plain numbers, dates, amounts or text."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rowfeed.compat import old_rules
from rowfeed.schema.amounts import PER_CENT, Amount
from rowfeed.schema.infer import cell_doubts
from rowfeed.schema.infer.first_rows import FirstRows
from rowfeed.schema.infer.labels import doubt_codes, label_request
from rowfeed.schema.infer.options import ColumnOptions
from rowfeed.schema.infer.roles import better_request, first_request, holds_numbers, role_of
from rowfeed.schema.infer.spellings import (
    NumberMarks,
    Search,
    examples,
    fitting_amounts,
    fitting_dates,
    looks_spelled,
)
from rowfeed.schema.summaries import ESTIMATE_ERROR, ColumnRequest, ColumnSummary, vocabulary_bytes
from rowfeed.schema.values import is_iso_date

_FIRST_COUNT_BYTES, _LEAST_COUNT_BYTES = 256 << 20, 64 << 10  # for all columns together, and for each
_FEW_VALUES = 1000  # a count so low runs out before the room does
_MOST_UNIT_CATEGORIES = 20
_GLANCED_AT = 5
_SURELY_NEARLY_ALL = 0.94


class Examined(NamedTuple):
    """A column's summary under the request that it is read by, and any warning about its cells."""

    facts: ColumnSummary
    doubt: str = ""


class Examination:
    def __init__(self, name: str, first: FirstRows, options: ColumnOptions) -> None:
        self._name, self._first, self._options = name, first, options
        self._head, self._stored = first.facts[name], options.types[name].stored
        self._marks = NumberMarks(first.spelling, *options.marks.of(name))
        self._is_feature = name not in options.labels and name != options.weight

    def run(self) -> Search[Examined]:
        """No request is made twice."""
        search, passes = self._search(), dict[ColumnRequest, ColumnSummary]()
        try:
            request = next(search)
            while True:
                if request not in passes:
                    passes[request] = yield request
                request = search.send(passes[request])
        except StopIteration as end:
            found: Examined = end.value
            return found

    def _search(self) -> Search[Examined]:
        found = yield from self._read()
        if found.doubt or old_rules():
            return found
        if not self._is_feature:
            return Examined(found.facts, self._label_doubt(found.facts))
        return Examined(found.facts, (yield from self._doubt(found.facts)))

    def _read(self) -> Search[Examined]:
        """A spelling that the first cells suggest is tried first, so that one pass is usually enough."""
        if not self._may_respell():
            return Examined((yield from self._as_usual()))
        word = self._head.words.text
        if self._has_other_marks or (looks_spelled(word) and not is_iso_date(word)):
            early = yield from self._respelled(self._first.cells(self._name), self._head)
            if early.facts is not self._head:
                return early
        usual = yield from self._as_usual()
        # The first word may be a stray one.
        glance = [usual.words.text, *usual.values[:_GLANCED_AT]]
        if not usual.words.cells or not (usual.overflowed or any(map(looks_spelled, glance))):
            return Examined(usual)
        cells = [*(examples(usual) or self._first.cells(self._name)), usual.words.text]
        return (yield from self._respelled(cells, usual))

    def _may_respell(self) -> bool:
        name, options = self._name, self._options
        if old_rules() or self._stored not in (None, "text"):
            return False
        if name in options.labels:
            return options.task in (None, "regression") and not (options.classes or options.label_map)
        return name not in options.categorical and name not in options.dates

    def _as_usual(self) -> Search[ColumnSummary]:
        """As plain numbers, ISO dates or text."""
        name, options, position = self._name, self._options, self._head.request.position
        if name in options.labels:
            facts = yield _bounded(label_request(self._head, options))
            if len(options.labels) == 1 and not options.task and facts.words.cells:
                facts = yield _bounded(ColumnRequest(position, options.most_classes))
            return facts
        if not self._is_feature:
            return (yield ColumnRequest(position))
        facts = yield from self._counted(first_request(name, self._head, options))
        for _ in range(2):  # dates that turn out not to be are counted in the second round
            if better := better_request(name, facts, options):
                facts = yield from self._counted(better)
        return facts

    def _counted(self, request: ColumnRequest) -> Search[ColumnSummary]:
        """Values get little room at first, since most columns that fill it are left out or hashed."""
        if old_rules() or not request.most_values or self._name in self._options.categorical:
            return (yield request)
        whole = _bounded(request)
        if request.most_values <= _FEW_VALUES:
            return (yield whole)
        share = max(_LEAST_COUNT_BYTES, _FIRST_COUNT_BYTES // max(1, self._first.text_columns))
        facts = yield request._replace(most_bytes=min(whole.most_bytes // 2, share))
        is_hashed = facts.distinct * (1 - ESTIMATE_ERROR) > request.most_values
        is_distinct = facts.distinct > _SURELY_NEARLY_ALL * facts.filled
        if facts.overflowed and not (is_hashed or (is_distinct and self._name not in self._options.named)):
            return (yield whole)
        return replace(facts, request=whole)

    def _respelled(self, cells: Sequence[str], usual: ColumnSummary) -> Search[Examined]:
        """The column in the one spelling that reads it, or else as `usual`, which may be only its head."""
        may_be_dates = self._is_feature and self._name not in self._options.numeric
        fits = (yield from fitting_dates(usual.request.position, cells)) if may_be_dates else []
        if not fits:
            return (yield from self._as_amounts(cells, usual))
        # An odd cell among ISO dates is a bad row. Other columns were text before, and stay so.
        allowed = usual.words.cells - 1 if usual.request.date_format else 0
        if len(fits) == 1 and fits[0].words.cells <= allowed:
            return Examined(fits[0])
        return Examined(
            usual, "" if usual.request.date_format else cell_doubts.of_dates(self._name, fits, cells)
        )

    def _as_amounts(self, cells: Sequence[str], usual: ColumnSummary) -> Search[Examined]:
        name, spelling = self._name, self._first.spelling
        plain = None if self._has_other_marks else spelling
        fits = yield from fitting_amounts(usual.request.position, cells, self._marks, plain)
        amount = fits[0].request.amount if fits else None
        if not amount or not fits[0].numbers:
            return Examined(usual, cell_doubts.of_units(name, cells) if self._is_feature else "")
        # Likewise, a word is a bad row only in a column that could not be categories.
        is_whole = usual is not self._head
        is_numeric = self._is_asked() or (is_whole and not self._stored and holds_numbers(usual, spelling))
        allowed = usual.words.cells - 1 if is_whole and is_numeric else 0
        if (
            len(fits) == 1
            and fits[0].words.cells <= allowed
            and (is_numeric or self._are_amounts(amount, cells))
        ):
            facts = replace(fits[0], request=fits[0].request._replace(amount=_widened(amount, cells)))
            is_odd = amount.decimal != spelling.decimal and not (amount.unit or self._marks.of_the_user)
            return Examined(
                facts, cell_doubts.of_commas(name, cells) if is_odd and self._first.with_fractions else ""
            )
        return Examined(
            usual, "" if is_numeric else cell_doubts.of_amounts(name, fits, cells, self._is_feature)
        )

    def _are_amounts(self, amount: Amount, cells: Sequence[str]) -> bool:
        """Whether nobody would want them as categories, as some would 2.0T or 36 months."""
        if amount.is_money or amount.unit == PER_CENT:
            return True
        if not amount.unit:
            return not self._stored or (self._marks.of_the_user and not all(map(str.isdecimal, cells)))
        is_measured = any(amount.decimal in cell or f" {amount.unit}" in cell for cell in cells)
        return self._is_feature and is_measured and len(set(cells)) > _MOST_UNIT_CATEGORIES

    def _is_asked(self) -> bool:
        """Whether the user said that it holds numbers."""
        name, options = self._name, self._options
        is_target = name == options.weight or (name in options.labels and options.task == "regression")
        return is_target or name in options.numeric or options.marks.names(name)

    def _label_doubt(self, facts: ColumnSummary) -> str:
        name, options = self._name, self._options
        if self._stored or options.task or list(options.labels) != [name] or facts.request.most_values:
            return ""
        return doubt_codes(name, self._first.cells(name), self._first.spelling)

    def _doubt(self, facts: ColumnSummary) -> Search[str]:
        name, options = self._name, self._options
        role = role_of(name, facts, options, self._first.spelling).kind
        if role == "date":
            return cell_doubts.of_placeholder_dates(name, facts) if options.standardize else ""
        if role != "numeric":
            return "" if name in options.categorical else cell_doubts.of_text(name, facts, role)
        if facts.words.cells or not facts.numbers:
            return ""
        may_be_grouped = (self._first.separator or facts.request.amount) and not self._marks.of_the_user
        doubt = (yield from cell_doubts.of_thousands(name, facts, self._first)) if may_be_grouped else ""
        if doubt or name in options.numeric:
            return doubt
        return (yield from cell_doubts.of_float32(name, facts, self._first.spelling, options.standardize))

    @property
    def _has_other_marks(self) -> bool:
        """Whether the user gave marks that are not the file's."""
        is_text_by_name = self._stored == "text" and self._options.marks.names(self._name)
        return is_text_by_name or not self._marks.allows(*self._first.spelling)


def _bounded(request: ColumnRequest) -> ColumnRequest:
    return request if old_rules() else request._replace(most_bytes=vocabulary_bytes(request.most_values))


def _widened(amount: Amount, cells: Sequence[str]) -> Amount:
    """Where the decimal mark is known, the other one can only mark the thousands of later rows."""
    if amount.thousands or not any(amount.decimal in cell for cell in cells):
        return amount
    return amount._replace(thousands="," if amount.decimal == "." else ".")
