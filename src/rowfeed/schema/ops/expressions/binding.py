"""From a parsed expression to one that can run: checks types, adds casts, and works out constants."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowfeed.errors import counted, printable
from rowfeed.schema.ops.expressions import logic, numbers, time_formats, times
from rowfeed.schema.ops.expressions.functions import FROM_TEXT, FUNCTIONS, Function
from rowfeed.schema.ops.expressions.syntax import Interval, Misuse, Node, Script
from rowfeed.schema.ops.expressions.terms import KINDS, STORED, Kind, Read, Term, Type, evaluate
from rowfeed.schema.ops.expressions.values import REAL, WHOLE, real, scalar, spread, to_python, trying
from rowfeed.schema.values import Spelling, tidy

_NOUNS = {"number": "a number", "text": "text", "time": "a time", "truth": "true or false"}
_REMEDIES = {
    "text number": "Use cast({} as double), or try_cast for gaps where it is not one.",
    "text truth": "Compare it with something, as in: {} = 'yes'.",
    "time number": "Use a part of it, such as year({0}) or epoch({0}).",
    "time truth": "Compare it with something, as in: {} >= '2024-03-07'.",
    "number time": "Use to_timestamp({0}) for seconds since 1970, or strptime({0}, '%Y%m%d') for digits.",
}
_CASTS: dict[str, Type] = {"text": "text", "boolean": "truth", "date": "date", "timestamp": "time"}
_LITERALS: dict[type, Type] = {bool: "truth", int: "number", float: "number", str: "text"}
_MOST_CONSTANT_BYTES = 1 << 20


class Operand(NamedTuple):
    """What a column is. With no `kind` yet it passes every check of types, but its program cannot run."""

    kind: Kind | None
    is_written: bool = False  # the file has it as text, which is read wherever text is wanted
    may_be_codes: bool = False  # it is written in digits, of which 007 and 7 may be two values
    is_float32: bool = False


class Binder:
    """`names` gives the real column for each name as it was typed."""

    def __init__(self, script: Script, names: Mapping[str, str], operands: Mapping[str, Operand]) -> None:
        self.script, self.names, self.operands = script, names, operands

    def bind(self, node: Node) -> Term:
        if node.op == "column":
            name = self.names[node.value]
            return Term("column", self.operands[name].kind or "unknown", node, read=Read(name, False))
        if node.op == "literal":
            return self._literal(node, node.value)
        args = []
        for arg in node.args:  # a comprehension would take a frame of the stack
            is_step = node.op in ("+", "-") and isinstance(arg.value, Interval)
            args.append(Term("interval", "days", arg) if is_step else self.bind(arg))
        return _FORMS.get(node.op, Binder._function)(self, node, args)

    def convert(self, term: Term, wanted: Any) -> Term:
        """`term` as a "number", a "whole" one, "text", a "time" or a "truth", where that needs no cast."""
        node, kind = term.node, KINDS[term.type]
        if wanted == "whole":
            term = self.convert(term, "number")
            return self._apply("whole", "number", node, [term], numbers.count_of, can_fail=True)
        if wanted == "text" and kind != "text" and self._is_written(term):
            return self._as_written(term)
        if term.type == "null":
            return Term("constant", wanted, node, constant=scalar(None, STORED[wanted]))
        if term.type == "unknown":
            return replace(term, type=wanted)
        if term.type == "truth" and wanted in ("number", "text"):
            cast = partial(pc.cast, target_type=STORED[wanted])
            return self._apply(f"to {wanted}", wanted, node, [term], cast)
        if wanted in (kind, term.type):
            return term
        if wanted == "text":
            writers = {"time": time_formats.to_iso, "date": time_formats.to_iso_date}
            return self._apply("to text", "text", node, [term], writers.get(term.type, numbers.to_text))
        if (kind, wanted) == ("number", "truth"):
            return self._apply("to truth", "truth", node, [term], logic.nonzero)
        if (kind, wanted) == ("text", "time"):
            return self._apply("to time", "time", node, [term], time_formats.from_iso, can_fail=True)
        if (kind, wanted) == ("text", "number") and (number := _as_number(term)) is not None:
            return self._literal(node, number)
        shown = self.script.of(node)
        remedy = " " + _REMEDIES[f"{kind} {wanted}"].format(shown)
        if term.constant is not None:
            remedy = " A date goes in single quotes: '2024-03-07'." * (wanted == "time")
        problem = f"{shown} is {_NOUNS[str(kind)]}, and {_NOUNS[wanted]} is needed here."
        raise self.script.mistake(node, problem + remedy)

    def _refuse(self, node: Node, problem: str) -> NoReturn:
        raise self.script.mistake(node, problem) from None

    def _is_written(self, term: Term) -> bool:
        """Whether it is, or chooses, a column that the file has as text."""
        if term.read:
            return self.operands[term.read.name].is_written
        return any(self._is_written(term.args[place]) for place in _choices(term))

    def _as_written(self, term: Term) -> Term:
        if term.read:
            return replace(term, type="text", read=Read(term.read.name, True))
        args = list(term.args)
        for place in _choices(term):
            node = args[place].node
            is_quoted = node.op == "literal" and isinstance(node.value, str)
            args[place] = self.convert(self.bind(node) if is_quoted else args[place], "text")
        return replace(term, type="text", args=tuple(args))

    def _literal(self, node: Node, value: Any) -> Term:
        if not isinstance(value, Interval):
            constant = scalar(value, WHOLE if value is None else None)
            return Term("constant", _LITERALS.get(type(value), "null"), node, constant=constant)
        if value.months:
            self._refuse(node, "months and years vary in length, so they can only be added to a time.")
        return Term("constant", "days", node, constant=scalar(value.micros / times.DAY))

    def _apply(self, op: str, kind: Type, node: Node, args: Sequence[Term], kernel: Any, **more: Any) -> Term:
        term = Term(op, kind, node, tuple(args), kernel, **more)
        if any(arg.constant is None for arg in args):
            return term
        values, failures = evaluate(term, {}, 1, self.script)
        if failures:
            self._refuse(node, failures[0].reason(0))
        if values.nbytes > _MOST_CONSTANT_BYTES:
            self._refuse(node, "this makes more than a megabyte of text. Make less of it.")
        return Term("constant", kind, node, constant=values[0])

    def _unify(self, terms: Sequence[Term], compared: bool = False) -> tuple[Type, list[Term]]:
        """`terms` in one type. Text in quotes takes the type of the others."""
        types = {term.type for term in terms} - {"null"}
        if "unknown" in types or not types:
            return "unknown" if types else "null", list(terms)
        kinds = {KINDS[one] for one in types}
        wanted: Type = "time" if "time" in kinds else "number" if "number" in kinds else "text"
        texts = [term for term in terms if term.type == "text" and _as_number(term) is None]
        if wanted == "number" and texts:
            others = [term for term in terms if KINDS[term.type] == "number"]
            if compared or not all(map(self._is_written, others)):
                self._clash(texts[0], others[0])
            wanted = "text"
        if types == {"truth"} and not compared:
            wanted = "truth"
        converted = [self.convert(term, wanted) for term in terms]
        return types.pop() if types in ({"date"}, {"days"}) else wanted, converted

    def _clash(self, text: Term, number: Term) -> NoReturn:
        shown, other = self.script.of(text.node), self.script.of(number.node)
        remedy = f"To treat both as text, write cast({other} as text)."
        if number.constant is not None:
            remedy = f"To treat both as text, write '{other}'."
        if text.constant is None:
            remedy += f" For numbers, use try_cast({shown} as double), or na_values= if a word means a gap."
        self._refuse(text.node, f"{shown} is text, and {other} is a number. {remedy}")

    def _function(self, node: Node, args: list[Term], function: Function | None = None) -> Term:
        takes, gives, kernel, can_fail, takes_scalars = function or FUNCTIONS[node.op]
        words = takes.split()
        self._count(node, sum(word[-1] not in "?*" for word in words), None if "*" in takes else len(words))
        words = (words + words[-1:] * len(args))[: len(args)]
        args = [self.convert(arg, word.rstrip("?*!")) for arg, word in zip(args, words, strict=True)]
        fixed = {place: self._fixed(node, args[place]) for place, word in enumerate(words) if "!" in word}
        if fixed:
            kernel, args = _with(kernel, fixed), [arg for place, arg in enumerate(args) if place not in fixed]
        if fixed or node.op in ("like", "ilike"):  # a trial finds a bad pattern, format or unit
            trial = [scalar(None, STORED[a.type]) if a.constant is None else a.constant for a in args]
            try:
                kernel(*(spread(one, 1) for one in trial))
            except Misuse as misuse:
                self._refuse(node, str(misuse))
        return self._apply(node.op, gives, node, args, kernel, can_fail=can_fail, takes_scalars=takes_scalars)

    def _fixed(self, call: Node, term: Term) -> Any:
        if term.constant is None or not term.constant.is_valid:
            self._refuse(term.node, f"{call.op}() needs a literal here, the same for every row.")
        return term.constant.as_py()

    def _count(self, node: Node, fewest: int, most: int | None) -> None:
        if len(node.args) < fewest or (most is not None and len(node.args) > most):
            start = "at least " if most is None else f"{fewest} to " * (most > fewest)
            takes = start + counted(most or fewest, "argument")
            self._refuse(node, f"{node.op}() takes {takes}, not {len(node.args)}.")

    def _comparison(self, node: Node, args: list[Term]) -> Term:
        for literal in (arg for arg in node.args if arg.op == "literal"):
            if literal.value is None and node.op in ("=", "!=", "<", "<=", ">", ">="):
                remedy = "is not null" if node.op == "!=" else "is null"
                self._refuse(literal, f"a comparison with null is never true. Write: {remedy}.")
            if node.op in ("=", "in") and (args[0].read or args[1].read) and isinstance(literal.value, str):
                self._check_tidy(literal)
        kind, (x, *others) = self._unify(self._as_stored(node, args), compared=True)
        if kind == "unknown":
            return Term(node.op, "truth", node, tuple(args))
        if node.op == "in" and all(other.constant is not None for other in others):
            members = logic.Members([to_python(other.constant) for other in others], STORED[kind])
            return self._apply("in list", "truth", node, [x], members)
        kernel = logic.COMPARISONS[node.op]
        return self._apply(node.op, "truth", node, [x, *others], kernel, takes_scalars=True)

    def _as_stored(self, node: Node, args: list[Term]) -> list[Term]:
        """Literals meet a column in its own form: as its spelling if they are quoted, or as float32."""
        columns = [arg.read for arg in args if arg.read]
        literals = [arg for arg in args if arg.constant is not None]
        if len(columns) != 1 or len(literals) != len(args) - 1:
            return args
        operand = self.operands[columns[0].name]
        if operand.is_float32:
            return [self._narrowed(arg) if arg.constant is not None else arg for arg in args]
        if operand.kind != "number" or not operand.is_written or node.op in ("<", "<=", ">", ">=", "between"):
            return args
        if not all(literal.type == "text" and literal.constant.is_valid for literal in literals):
            return args
        texts = [(literal.constant.as_py(), _as_number(literal)) for literal in literals]
        is_padded = any(re.fullmatch(r"0\d+", text) for text, _ in texts)
        are_codes = operand.may_be_codes and all(number is None or text.isdecimal() for text, number in texts)
        return (
            [self._as_written(arg) if arg.read else arg for arg in args] if is_padded or are_codes else args
        )

    def _narrowed(self, literal: Term) -> Term:
        if literal.constant.type != REAL:
            return literal
        return replace(literal, constant=literal.constant.cast(pa.float32()).cast(REAL))

    def _check_tidy(self, literal: Node) -> None:
        if not (trimmed := tidy(literal.value)):
            self._refuse(literal, "an empty value is a gap, so none equals this. Write: is null.")
        if trimmed != literal.value:
            self._refuse(
                literal, f"values are trimmed, so none equals this. Write '{printable(trimmed[:60])}'."
            )

    def _logical(self, op: str, kind: Type, node: Node, args: list[Term]) -> Term:
        kernel, needed = logic.FORMS[op]
        return self._apply(op, kind, node, args, kernel, needed=needed, takes_scalars=True)

    def _connective(self, node: Node, args: list[Term]) -> Term:
        return self._logical(node.op, "truth", node, [self.convert(arg, "truth") for arg in args])

    def _is_null(self, node: Node, args: list[Term]) -> Term:
        """A word among numbers is no gap."""
        (x,) = args
        is_spelled = x.read and x.type in ("number", "time") and self._is_written(x)
        return self._logical(node.op, "truth", node, [self._as_written(x) if is_spelled else x])

    def _case(self, node: Node, args: list[Term]) -> Term:
        if node.op == "if":
            self._count(node, 3, 3)
        subject = [args.pop(0)] if node.op == "case of" else []
        if len(args) % 2 == 0:
            args.append(self._literal(Node("literal", node.start, node.end), None))
        kind, values = self._unify([*args[1::2], args[-1]])
        if subject:
            subject[0], *tests = self._unify([*subject, *args[:-1:2]], compared=True)[1]
        else:
            tests = [self.convert(test, "truth") for test in args[:-1:2]]
        args = [*subject, *(term for pair in zip(tests, values, strict=False) for term in pair), values[-1]]
        return self._logical("case of" if subject else "case", kind, node, args)

    def _choice(self, node: Node, args: list[Term]) -> Term:
        self._count(node, *((2, 2) if node.op in ("ifnull", "nullif") else (1, None)))
        op = "coalesce" if node.op == "ifnull" else node.op
        kind, args = self._unify(args, compared=op != "coalesce")
        return self._logical(op, kind, node, args)

    def _sum(self, node: Node, args: list[Term]) -> Term:
        """Plus and minus, which also serve times."""
        (a, b), sign = args, 1 if node.op == "+" else -1
        if sign > 0 and (KINDS[b.type] == "time" or a.op == "interval"):
            a, b = b, a
        if a.op == "interval":
            a = self.bind(a.node)
        if b.op == "interval" and a.type != "days":
            step = partial(times.shifted_by, *(sign * amount for amount in b.node.value))
            kind: Type = "unknown" if a.type == "unknown" and not b.node.value.months else "time"
            op = "add months" if b.node.value.months else "add interval"
            return self._apply(op, kind, node, [self.convert(a, "time")], step, can_fail=True)
        if b.op == "interval":
            b = self.bind(b.node)
        kinds = (KINDS[a.type], KINDS[b.type])
        if "unknown" in (a.type, b.type):
            return Term(node.op, "unknown", node, (a, b))
        if sign < 0 and "time" in kinds and "number" not in kinds:
            return self._function(node, [a, b], Function("time time", "days", times.days_between))
        if kinds[0] == "time" or (kinds[0] == "text" and b.type == "days"):
            stays_date = a.type == "date" and b.constant is not None and b.constant.type == WHOLE
            shift = Function(
                "time number", "date" if stays_date else "time", partial(times.shifted, sign), True
            )
            return self._function(node, [a, b], shift)
        if sign > 0 and kinds == ("text", "text"):
            self._refuse(node, "texts are joined by ||. To add them as numbers, use cast(x as double).")
        return self._scaling(node, [a, b])

    def _scaling(self, node: Node, args: list[Term]) -> Term:
        """Arithmetic after which a length of time is still one."""
        term, types = self._function(node, args), [arg.type for arg in args]
        if "unknown" in types:
            return replace(term, type="unknown")
        is_length = types[0] == "days" != types[1] if node.op == "/" else "days" in types
        return replace(term, type="days") if is_length else term

    def _part(self, node: Node, args: list[Term]) -> Term:
        self._count(node, 2, 2)
        try:
            name = times.part_name(self._fixed(node, self.convert(args[0], "text")))
        except Misuse as misuse:
            self._refuse(args[0].node, str(misuse))
        return self._epoch(node._replace(op=name, args=node.args[1:]), args[1:])

    def _epoch(self, node: Node, args: list[Term]) -> Term:
        kind = args[0].type if args else None
        if node.op == "epoch" and kind == "days":
            return self._function(node, args, Function("number", "number", times.seconds_of))
        if node.op == "epoch_ms" and kind in ("time", "date", "text", "unknown"):
            gives: Type = "unknown" if kind == "unknown" else "number"
            return self._function(node, args, Function("time", gives, times.epoch_ms))
        return self._function(node, args)

    def _cast(self, node: Node, args: list[Term]) -> Term:
        (x,), to, kind = args, node.value, _CASTS.get(node.value, "number")
        if node.op == "try_cast" and x.type in ("number", "time") and self._is_written(x) and to != "text":
            x = self._apply("try", x.type, node, [x], lambda values: values, needed=lambda _: [np.False_])
        kernel: Any = FROM_TEXT.get(to) if x.type == "text" else None
        if not kernel:
            x = self.convert(x, "time" if to == "date" else kind)
            kernel = {"bigint": numbers.whole, "double": real}.get(to)
        if kernel:
            can_fail, op = node.op == "cast" and kernel is not real, f"{x.type} to {to}"
            x = self._apply(op, kind, node, [x], kernel if can_fail else trying(kernel), can_fail=can_fail)
        if to == "date":
            return self._apply("date", kind, node, [x], FUNCTIONS["date"].kernel)
        return replace(x, type=kind, node=node)


_FORMS: dict[str, Callable[[Binder, Node, list[Term]], Term]] = {
    **dict.fromkeys(logic.COMPARISONS, Binder._comparison),
    **dict.fromkeys(("and", "or"), Binder._connective),
    **dict.fromkeys(("case", "case of", "if"), Binder._case),
    **dict.fromkeys(("coalesce", "ifnull", "nullif", "least", "greatest"), Binder._choice),
    **dict.fromkeys(("+", "-"), Binder._sum),
    **dict.fromkeys(("*", "/", "neg", "abs"), Binder._scaling),
    **dict.fromkeys(("extract", "date_part", "datepart"), Binder._part),
    **dict.fromkeys(("epoch", "epoch_ms"), Binder._epoch),
    **dict.fromkeys(("cast", "try_cast"), Binder._cast),
    "is null": Binder._is_null,
}


def _choices(term: Term) -> Sequence[int]:
    """The places of the arguments that a term only chooses among."""
    count = len(term.args)
    if term.op in ("case", "case of"):
        return [count - 1, *range(count - 2, 0, -2)]
    return range(count if term.op == "coalesce" else 0)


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
    with suppress(ValueError):
        return int(text) if -(2**63) <= int(text) < 2**63 else number
    return number
