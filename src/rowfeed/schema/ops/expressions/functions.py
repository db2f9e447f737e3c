"""The functions and operators whose arguments have fixed types. A new function is one line here."""

from collections.abc import Callable
from functools import partial
from math import pi
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from rowfeed.schema.ops.expressions import logic, numbers, texts, time_formats, times
from rowfeed.schema.ops.expressions.terms import Type
from rowfeed.schema.ops.expressions.values import from_python, trying


class Function(NamedTuple):
    """`takes` has a word for each argument: a type, or "whole" for a number without a fraction.

    After it, "?" marks an optional argument, "*" one that repeats, and "!" a constant, which the kernel gets
    as a Python value.
    """

    takes: str
    gives: Type
    kernel: Callable[..., Any]
    can_fail: bool = False
    takes_scalars: bool = False


def _text(takes: str, gives: Type, function: Callable[..., Any]) -> Function:
    return Function(f"text {takes}", gives, texts.by_settings(function), takes_scalars=True)


def _arithmetic(takes: str, name: str, form: str) -> Function:
    return Function(takes, "number", numbers.arithmetic(name, form), can_fail=True, takes_scalars=True)


_BY_ARROW = ("sqrt", "exp", "ln", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan")
FUNCTIONS = {
    "not": Function("truth", "truth", pc.invert),
    "is true": Function("truth", "truth", logic.holds),
    "is false": Function("truth", "truth", logic.fails),
    # Numbers
    "+": _arithmetic("number number", "add", "{} + {}"),
    "-": _arithmetic("number number", "subtract", "{} - {}"),
    "*": _arithmetic("number number", "multiply", "{} * {}"),
    "neg": _arithmetic("number", "negate", "-({})"),
    "abs": _arithmetic("number", "abs", "abs({})"),
    "/": Function("number number", "number", numbers.divide, takes_scalars=True),
    "//": Function("number number", "number", numbers.quotient, can_fail=True),
    "%": Function("number number", "number", numbers.remainder),
    "pow": Function("number number", "number", numbers.by_arrow("power"), takes_scalars=True),
    "atan2": Function("number number", "number", numbers.by_arrow("atan2")),
    "sign": Function("number", "number", numbers.sign),
    "round": Function("number whole?", "number", numbers.rounded, can_fail=True),
    "log": Function("number number?", "number", numbers.logarithm),
    "pi": Function("", "number", lambda: from_python([pi])),
    **{name: Function("number", "number", numbers.to_whole(name)) for name in ("floor", "ceil", "trunc")},
    **{name: Function("number", "number", numbers.by_arrow(name)) for name in _BY_ARROW},
    **{
        name: Function("number", "number", numbers.of_reals(getattr(np, name)))
        for name in ["cbrt", "expm1", "sinh", "cosh", "tanh", "radians", "degrees"]
    },
    # Text
    "||": Function("text text", "text", texts.joined, takes_scalars=True),
    "concat": Function("text text*", "text", texts.concat, takes_scalars=True),
    "lower": Function("text", "text", pc.utf8_lower),
    "upper": Function("text", "text", pc.utf8_upper),
    "reverse": Function("text", "text", pc.utf8_reverse),
    "length": Function("text", "number", texts.length),
    **{name: _text("text?", "text", texts.trimming(f"utf8_{name}")) for name in ("trim", "ltrim", "rtrim")},
    "like": _text("text text?", "truth", texts.like),
    "ilike": _text("text text?", "truth", texts.ilike),
    "substr": _text("whole whole?", "text", texts.substring),
    "left": _text("whole", "text", texts.left),
    "right": _text("whole", "text", texts.right),
    "replace": _text("text text", "text", texts.replace),
    "contains": _text("text", "truth", pc.match_substring),
    "starts_with": _text("text", "truth", pc.starts_with),
    "ends_with": _text("text", "truth", pc.ends_with),
    "strpos": _text("text", "number", texts.position),
    "position": Function(
        "text text", "number", lambda part, x: texts.by_settings(texts.position)(x, part), takes_scalars=True
    ),
    "split_part": _text("text whole", "text", texts.split_part),
    "lpad": Function("text whole! text!?", "text", texts.padding(on_left=True)),
    "rpad": Function("text whole! text!?", "text", texts.padding(on_left=False)),
    "regexp_matches": Function("text text! text!?", "truth", texts.regexp_matches),
    "regexp_full_match": Function("text text! text!?", "truth", texts.regexp_full_match),
    "regexp_extract": Function("text text! whole!? text!?", "text", texts.regexp_extract),
    "regexp_replace": Function("text text! text! text!?", "text", texts.regexp_replace),
    # Times
    **{name: Function("time", "number", part) for name, part in times.PARTS.items()},
    "date_trunc": Function("text! time", "time", times.truncated),
    "date_diff": Function("text! time time", "number", times.boundaries),
    "date": Function("time", "date", partial(times.truncated, "day")),
    "dayname": Function("time", "text", partial(time_formats.strftime, form="%A")),
    "monthname": Function("time", "text", partial(time_formats.strftime, form="%B")),
    "strftime": Function("time text!", "text", time_formats.strftime),
    "strptime": Function("text text!", "time", time_formats.strptime, can_fail=True),
    "try_strptime": Function("text text!", "time", trying(time_formats.strptime)),
    "to_timestamp": Function("number", "time", partial(times.from_epoch, times.SECOND), can_fail=True),
    "epoch_ms": Function("number", "time", partial(times.from_epoch, 1000), can_fail=True),
    "make_date": Function("whole whole whole", "date", times.make_time, can_fail=True),
    "make_timestamp": Function(
        "whole whole whole whole whole number", "time", times.make_time, can_fail=True
    ),
}
_OTHER_NAMES = {
    "power": "pow", "ceiling": "ceil", "mod": "%", "len": "length", "char_length": "length", "lcase": "lower",
    "ucase": "upper", "substring": "substr", "instr": "strpos", "dayofmonth": "day", "weekofyear": "week",
    "weekday": "dayofweek", "datetrunc": "date_trunc", "datediff": "date_diff",
}  # fmt: skip
FUNCTIONS |= {other: FUNCTIONS[name] for other, name in _OTHER_NAMES.items()}
_SPECIAL_FORMS = (
    "cast", "try_cast", "if", "coalesce", "ifnull", "nullif", "least", "greatest", "extract", "date_part",
    "datepart",
)  # fmt: skip
CALLABLE = {*filter(str.isidentifier, FUNCTIONS), *_SPECIAL_FORMS} - {"not", "neg", "like", "ilike"}
FROM_TEXT = {
    "bigint": numbers.text_to_whole,
    "double": numbers.text_to_real,
    "boolean": numbers.text_to_truth,
    "date": time_formats.from_iso,
    "timestamp": time_formats.from_iso,
}
