"""From a parsed expression to one that can run: checks types, adds casts, and works out constants."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rowfeed.errors import DataError, counted, quoted
from rowfeed.schema.ops.expressions import casts, logic, numbers, time_formats, times
from rowfeed.schema.ops.expressions.functions import FUNCTIONS, Function
from rowfeed.schema.ops.expressions.syntax import Interval, Misuse, Node, Script
from rowfeed.schema.ops.expressions.terms import Read, Term, Type, evaluate
from rowfeed.schema.ops.expressions.values import (
    REAL,
    TEXT,
    TIME,
    TRUTH,
    WHOLE,
    real,
    scalar,
    spread,
    to_python,
)
from rowfeed.schema.values import Spelling, tidy

Kind = Literal["number", "text", "time"]
KINDS: dict[Type, Kind | None] = {
    "number": "number", "days": "number", "truth": "number", "text": "text", "time": "time", "date": "time",
    "null": None, "unknown": None,
}  # fmt: skip
_STORED = {
    "number": WHOLE,
    "days": REAL,
    "truth": TRUTH,
    "text": TEXT,
    "time": TIME,
    "date": TIME,
    "unknown": WHOLE,
}
_NOUNS = {"number": "a number", "text": "text", "time": "a time", "truth": "true or false"}
_REMEDIES = {
    ("text", "number"): "Use cast({} as double), or try_cast for gaps where it is not one.",
    ("text", "truth"): "Compare it with something, as in: {} = 'yes'.",
    ("time", "number"): "Use a part of it, such as year({0}) or epoch({0}).",
    ("time", "truth"): "Compare it with something, as in: {} >= '2024-03-07'.",
    (
        "number",
        "time",
    ): "Use to_timestamp({0}) for seconds since 1970, or strptime({0}, '%Y%m%d') for digits.",
}
_CASTS: dict[str, Type] = {
    "bigint": "number", "double": "number", "text": "text", "boolean": "truth", "date": "date", "timestamp": "time",
}  # fmt: skip
_MOST_CONSTANT_BYTES = 1 << 20


class Operand(NamedTuple):
    """What a column is. With no `kind` yet, it passes every check of types."""

    kind: Kind | None
    is_written: bool = False  # the file has it as text, which is read wherever text is wanted
    is_date: bool = False  # a time that has no clock, which matters only when it is turned into text


class Binder:
    """`names` gives the real column for each name as it was typed."""

    def __init__(self, script: Script, names: Mapping[str, str], operands: Mapping[str, Operand]) -> None:
        self.script, self.names, self.operands = script, names, operands

    def bind(self, node: Node) -> Term:
        if node.op == "column":
            operand = self.operands[name := self.names[node.value]]
            kind: Type = "date" if operand.is_date and operand.kind == "time" else operand.kind or "unknown"
            return Term("column", kind, node, read=Read(name, False))
        if node.op == "literal":
            return self._literal(node, node.value)
        args = []
        for arg in node.args:  # a comprehension would take a frame of the stack
            is_step = node.op in "+-" and isinstance(arg.value, Interval)
            args.append(Term("interval", "days", arg) if is_step else self.bind(arg))
        if node.op in logic.COMPARISONS:
            return self._comparison(node, args)
        return _FORMS.get(node.op, Binder._function)(self, node, args)

    def _literal(self, node: Node, value: Any) -> Term:
        if isinstance(value, Interval):
            if value.months:
                raise self.script.mistake(
                    node, "months and years vary in length, so they can only be added to a time."
                )
            return Term("constant", "days", node, constant=scalar(value.micros / times.DAY))
        kinds: dict[type, Type] = {bool: "truth", int: "number", float: "number", str: "text"}
        constant = scalar(value, WHOLE if value is None else None)
        return Term("constant", kinds.get(type(value), "null"), node, constant=constant)

    def _apply(
        self, op: str, kind: Type, node: Node, args: Sequence[Term], kernel: Any, **traits: Any
    ) -> Term:
        term = Term(op, kind, node, tuple(args), kernel, **traits)
        if kind == "unknown" or any(arg.constant is None for arg in args):
            return term
        values, failures = evaluate(term, {}, 1, self.script)
        if failures:
            raise self.script.mistake(node, failures[0].reason(0))
        if values.nbytes > _MOST_CONSTANT_BYTES:
            raise self.script.mistake(node, "this makes more than a megabyte of text. Make less of it.")
        return Term("constant", kind, node, constant=values[0])

    def convert(self, term: Term, wanted: str) -> Term:
        """`term` as a "number", a "whole" one, "text", a "time" or a "truth", where that needs no cast."""
        node, kind = term.node, KINDS[term.type]
        if wanted == "whole":
            return self._apply(
                "whole", "number", node, [self.convert(term, "number")], numbers.count_of, can_fail=True
            )
        target: Any = wanted
        if wanted == "text" and kind != "text" and term.read and self.operands[term.read.name].is_written:
            return replace(term, type="text", read=Read(term.read.name, True))
        if term.type == "null":
            return replace(term, type=target, constant=scalar(None, _STORED[wanted]))
        if term.type == "unknown":
            return replace(term, type=target)
        if term.type == "truth" and wanted in ("number", "text"):
            return self._apply(
                f"to {wanted}", target, node, [term], partial(pc.cast, target_type=_STORED[wanted])
            )
        if wanted in (kind, term.type):
            return term
        if wanted == "text":
            writers = {"time": time_formats.to_iso, "date": time_formats.to_iso_date}
            return self._apply("to text", "text", node, [term], writers.get(term.type, casts.number_to_text))
        if (kind, wanted) == ("number", "truth"):
            return self._apply("to truth", "truth", node, [term], logic.nonzero)
        if (kind, wanted) == ("text", "time"):
            return self._apply("to time", "time", node, [term], time_formats.from_iso, can_fail=True)
        if (kind, wanted) == ("text", "number") and (number := _as_number(term)) is not None:
            return self._literal(node, number)
        shown = self.script.of(node)
        remedy = "" if term.constant is not None else " " + _REMEDIES[str(kind), wanted].format(shown)
        if term.constant is not None and wanted == "time":
            remedy = " A date goes in single quotes: '2024-03-07'."
        raise self.script.mistake(
            node, f"{shown} is {_NOUNS[str(kind)]}, and {_NOUNS[wanted]} is needed here.{remedy}"
        )

    def _unify(self, terms: Sequence[Term], compared: bool = False) -> tuple[Type, list[Term]]:
        """`terms` in one type. Text in quotes takes the type of the others."""
        types = {term.type for term in terms} - {"null"}
        kinds = {KINDS[one] for one in types}
        if "unknown" in types:
            return "unknown", list(terms)
        if not types:
            return "null", list(terms)
        if types == {"truth"} and not compared:
            return "truth", [self.convert(term, "truth") for term in terms]
        wanted: Type = "time" if "time" in kinds else "number" if "number" in kinds else "text"
        texts = [term for term in terms if term.type == "text" and _as_number(term) is None]
        if wanted == "number" and texts:
            others = [term for term in terms if KINDS[term.type] == "number"]
            if compared or not all(term.read and self.operands[term.read.name].is_written for term in others):
                raise self._clash(texts[0], others[0])
            wanted = "text"
        return types.pop() if types in ({"date"}, {"days"}) else wanted, [
            self.convert(t, wanted) for t in terms
        ]

    def _clash(self, text: Term, number: Term) -> DataError:
        shown, other = self.script.of(text.node), self.script.of(number.node)
        remedy = f"Use cast({other} as text) to treat both as text."
        if text.constant is None:
            remedy = (
                f"Put the number in single quotes, '{other}',"
                if number.constant is not None
                else remedy[:-1] + ","
            )
            remedy += f" or use try_cast({shown} as double). If a word stands for a gap, pass na_values=."
        return self.script.mistake(text.node, f"{shown} is text, and {other} is a number. {remedy}")

    def _function(self, node: Node, args: list[Term], function: Function | None = None) -> Term:
        takes, gives, kernel, can_fail, takes_scalars = function or FUNCTIONS[node.op]
        words = takes.split()
        fewest = sum(word[-1] not in "?*" for word in words)
        self._count(node, fewest, None if takes.endswith("*") else len(words))
        words = (words + words[-1:] * len(args))[: len(args)]
        args = [self.convert(arg, word.rstrip("?*!")) for arg, word in zip(args, words, strict=True)]
        fixed = {place: self._fixed(node, args[place]) for place, word in enumerate(words) if "!" in word}
        if fixed:
            kernel, args = _with(kernel, fixed), [arg for place, arg in enumerate(args) if place not in fixed]
        if fixed or node.op in ("like", "ilike"):  # a trial finds a bad pattern, format or unit
            trial = [scalar(None, _STORED[a.type]) if a.constant is None else a.constant for a in args]
            try:
                kernel(*(spread(one, 1) for one in trial))
            except Misuse as misuse:
                raise self.script.mistake(node, str(misuse)) from None
        return self._apply(node.op, gives, node, args, kernel, can_fail=can_fail, takes_scalars=takes_scalars)

    def _fixed(self, call: Node, term: Term) -> Any:
        if term.constant is None or not term.constant.is_valid:
            raise self.script.mistake(term.node, f"{call.op}() needs a literal here, the same for every row.")
        return term.constant.as_py()

    def _count(self, node: Node, fewest: int, most: int | None) -> None:
        if len(node.args) < fewest or (most is not None and len(node.args) > most):
            takes = counted(most or fewest, "argument")
            takes = (
                f"at least {takes}" if most is None else f"{fewest} to {takes}" if most > fewest else takes
            )
            raise self.script.mistake(node, f"{node.op}() takes {takes}, not {len(node.args)}.")

    def _comparison(self, node: Node, args: list[Term]) -> Term:
        self._check_possible(node, args)
        kind, (x, *others) = self._unify(args, compared=True)
        if kind == "unknown":
            return Term(node.op, "truth", node, tuple(args))
        if node.op == "in" and all(other.constant is not None for other in others):
            members = logic.Members(
                [to_python(other.constant) for other in others], _STORED[KINDS[kind] or "number"]
            )
            return self._apply("in list", "truth", node, [x], members)
        return self._apply(
            node.op, "truth", node, [x, *others], logic.COMPARISONS[node.op], takes_scalars=True
        )

    def _check_possible(self, node: Node, args: list[Term]) -> None:
        literals = [arg for arg in node.args if arg.op == "literal"]
        for literal in literals:
            if literal.value is None and node.op in ("=", "!=", "<", "<=", ">", ">="):
                remedy = "is not null" if node.op == "!=" else "is null"
                raise self.script.mistake(literal, f"a comparison with null is never true. Write: {remedy}.")
            if (
                node.op in ("=", "in")
                and isinstance(literal.value, str)
                and any(arg.read for arg in args[:2])
            ):
                if not (trimmed := tidy(literal.value)):
                    raise self.script.mistake(
                        literal, "an empty value is a gap, so this is never true. Write: is null."
                    )
                if trimmed != literal.value:
                    problem = f"values are trimmed, so none equals this. Write it as {quoted(trimmed)}, in single quotes."
                    raise self.script.mistake(literal, problem)

    def _connective(self, node: Node, args: list[Term]) -> Term:
        kernel, needed = (
            (logic.all_of, logic.needed_by_and) if node.op == "and" else (logic.any_of, logic.needed_by_or)
        )
        args = [self.convert(arg, "truth") for arg in args]
        return self._apply(node.op, "truth", node, args, kernel, needed=needed, takes_scalars=True)

    def _is_null(self, node: Node, args: list[Term]) -> Term:
        return self._apply(node.op, "truth", node, args, pc.is_null)

    def _case(self, node: Node, args: list[Term]) -> Term:
        if node.op == "if":
            self._count(node, 3, 3)
        subject = [args.pop(0)] if node.op == "case of" else []
        if len(args) % 2 == 0:
            args.append(self._literal(node, None))
        kind, values = self._unify([*args[1::2], args[-1]])
        kernel: Any = logic.case
        needed: Any = logic.needed_by_case
        if subject:
            compared, (subject[0], *tests) = self._unify([*subject, *args[:-1:2]], compared=True)
            kernel, needed = logic.case_of, logic.needed_by_case_of
        else:
            tests = [self.convert(test, "truth") for test in args[:-1:2]]
        args = [*subject, *(term for pair in zip(tests, values, strict=False) for term in pair), values[-1]]
        return self._apply("case", kind, node, args, kernel, needed=needed, takes_scalars=True)

    def _choice(self, node: Node, args: list[Term]) -> Term:
        self._count(node, *((2, 2) if node.op in ("ifnull", "nullif") else (1, None)))
        if node.op in ("coalesce", "ifnull"):
            kind, args = self._unify(args)
            return self._apply(
                "coalesce",
                kind,
                node,
                args,
                logic.coalesce,
                needed=logic.needed_by_coalesce,
                takes_scalars=True,
            )
        kind, args = self._unify(args, compared=True)
        return self._apply(node.op, kind, node, args, getattr(logic, node.op), takes_scalars=True)

    def _sum(self, node: Node, args: list[Term]) -> Term:
        """Plus and minus, which also serve times."""
        sign = 1 if node.op == "+" else -1
        a, b = (
            args[::-1] if sign > 0 and (KINDS[args[1].type] == "time" or args[0].op == "interval") else args
        )
        if a.op == "interval":
            a = self._literal(a.node, a.node.value)
        if b.op == "interval" and a.type != "days":
            step = partial(times.shifted_by, *(sign * amount for amount in b.node.value))
            kind: Type = "unknown" if a.type == "unknown" else "time"
            op = "add months" if b.node.value.months else "add interval"
            return self._apply(op, kind, node, [self.convert(a, "time")], step, can_fail=True)
        if b.op == "interval":
            b = self._literal(b.node, b.node.value)
        kinds = (KINDS[a.type], KINDS[b.type])
        if "unknown" in (a.type, b.type):
            return Term(node.op, "unknown", node, (a, b))
        if sign < 0 and "time" in kinds and "number" not in kinds:
            return self._function(node, [a, b], Function("time time", "days", times.days_between))
        if kinds[0] == "time" or (kinds[0] == "text" and b.type == "days"):
            kind = (
                "date" if a.type == "date" and b.constant is not None and b.constant.type == WHOLE else "time"
            )
            return self._function(
                node, [a, b], Function("time number", kind, partial(times.shifted, sign), True)
            )
        if sign > 0 and kinds == ("text", "text"):
            raise self.script.mistake(
                node, "texts are joined by ||, and + adds numbers. For those, use cast(x as double)."
            )
        return self._scaling(node, [a, b])

    def _scaling(self, node: Node, args: list[Term]) -> Term:
        """Arithmetic after which a length of time is still one."""
        term, spans = self._function(node, args), [arg.type == "days" for arg in args]
        is_span = spans == [True, False] if node.op == "/" else any(spans)
        if not is_span and any(arg.type == "unknown" for arg in args):
            return term
        return replace(term, type="days") if is_span else term

    def _epoch(self, node: Node, args: list[Term]) -> Term:
        kind = args[0].type if args else None
        if node.op == "epoch" and kind == "days":
            return self._function(node, args, Function("number", "number", times.seconds_of))
        if node.op == "epoch_ms" and kind == "unknown":
            return Term(node.op, "unknown", node, tuple(args))
        if node.op == "epoch_ms" and kind in ("time", "date", "text"):
            return self._function(node, args, Function("time", "number", times.epoch_ms))
        return self._function(node, args)

    def _cast(self, node: Node, args: list[Term]) -> Term:
        (x,), to, kind = args, node.value, _CASTS[node.value]
        readers = {
            "bigint": casts.text_to_whole,
            "double": casts.text_to_real,
            "boolean": casts.text_to_truth,
        }
        kernel: Any = None
        if x.type == "text" and to != "text":
            kernel = readers.get(to, time_formats.from_iso)
        else:
            x = self.convert(x, "time" if to == "date" else kind)
            kernel = {"bigint": numbers.whole, "double": real}.get(to)
        if kernel:
            can_fail, op = node.op == "cast" and kernel is not real, f"{x.type} to {to}"
            x = self._apply(
                op, kind, node, [x], kernel if can_fail else casts.trying(kernel), can_fail=can_fail
            )
        if to == "date":
            return self._apply("date", kind, node, [x], FUNCTIONS["date"].kernel)
        return replace(x, type=kind)


_FORMS: dict[str, Callable[[Binder, Node, list[Term]], Term]] = {
    **dict.fromkeys(("and", "or"), Binder._connective),
    **dict.fromkeys(("case", "case of", "if"), Binder._case),
    **dict.fromkeys(("coalesce", "ifnull", "nullif", "least", "greatest"), Binder._choice),
    **dict.fromkeys(("+", "-"), Binder._sum),
    **dict.fromkeys(("*", "/", "neg", "abs"), Binder._scaling),
    **dict.fromkeys(("epoch", "epoch_ms"), Binder._epoch),
    **dict.fromkeys(("cast", "try_cast"), Binder._cast),
    "is null": Binder._is_null,
}


def _with(kernel: Callable[..., Any], fixed: dict[int, Any]) -> Callable[..., Any]:
    """`kernel` with the arguments at some places given."""

    def call(*arrays: pa.Array) -> Any:
        rest = iter(arrays)
        return kernel(*(fixed[at] if at in fixed else next(rest) for at in range(len(fixed) + len(arrays))))

    return call


def _as_number(term: Term) -> int | float | None:
    """The number that a text in quotes spells."""
    if term.node.op != "literal" or not isinstance(text := term.node.value, str):
        return None
    number = Spelling().number(text)
    if number is None or not abs(number) < 1e308:
        return None
    try:
        return int(text) if -(2**63) <= int(text) < 2**63 else number
    except ValueError:
        return number
