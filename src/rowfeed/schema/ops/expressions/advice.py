"""What to tell someone who wrote an expression as Python, pandas or a whole query."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from rowfeed.errors import listed, printable, quoted
from rowfeed.schema.naming import ColumnNames, loosely
from rowfeed.schema.ops.expressions.syntax import Node, Script

TOO_DEEP = "the expression is nested too deeply, or chains too many operations. Split it up with derive=."
NO_QUERIES = "queries and subqueries are not supported. Give one expression, and use join= for another table."
CHAINED = "comparisons cannot be chained. Write 1 < x and x < 5, or x between 1 and 5, or add brackets."
SIGNED_POWER = "SQL and Python read -x ** 2 differently. Write -(x ** 2) or (-x) ** 2."
TYPES = "The types are bigint, double, text, boolean, date and timestamp. For decimals, use round(x, 2)."
FORMS = "The forms are: x between a and b; x in (a, b); case when c then a else b end."
_ONE_ROW = "an expression sees one row at a time."
_REPEATABLE = "a row must give the same value each time that it is read."
_MARKS = {
    **dict.fromkeys(("&", "&&"), "write and, as in: a > 1 and b < 2."),
    "|": "write or, as in: a > 1 or b < 2. Texts are joined by ||.",
    **dict.fromkeys("~!", "write not, as in: not (a > 1). For a pattern, use regexp_matches(x, 'a+')."),
    **dict.fromkeys("‘’“”„«»", "this is a curly quote. Write 'text' and \"a name\" with straight ones."),
    **dict.fromkeys("'\"`", "this quote is never closed. A quote inside text is doubled: 'it''s'."),
    **dict.fromkeys(("=>", "≥"), "write >=."),
    **dict.fromkeys(("=<", "≤"), "write <=."),
    **dict.fromkeys("−–—", "this is a dash. Write a plain minus: -."),
    "≠": "write !=.",
    "<=>": "write: is not distinct from.",
    "--": "two minus signs start a comment in SQL. Put a space between them, or after them for a comment.",
    "/*": "this comment is never closed.",
    ";": "several statements are not supported. Give one expression, without a semicolon.",
    "[": "a list goes in round brackets: x in (1, 2). An item of a column is scores[0], counted from 0.",
    **dict.fromkeys("@{$", "there are no variables. Put the value in the text, as with an f-string."),
}  # fmt: skip
_AFTER_VALUE = {
    "over": f"windows are not supported: {_ONE_ROW}",
    "if": "write: case when condition then a else b end.",
    "as": "give the expression alone. A derived column's name is its key: derive={'name': ...}.",
    ",": "give one expression. Conditions are joined by and, and a decimal mark is a point.",
    ".": "methods are not supported. Call a function: lower(x).",
    "not": "not comes before a condition, or before in, like or between. For gaps, write: is not null.",
}
_AGGREGATES = (
    "sum", "avg", "mean", "count", "min", "max", "median", "mode", "std", "stddev", "var", "variance",
    "quantile", "first", "last", "any", "all", "list", "string_agg", "array_agg", "lag", "lead", "rank",
    "dense_rank", "row_number", "ntile", "cumsum",
)  # fmt: skip
_VARYING = (
    "now", "today", "random", "rand", "uuid", "gen_random_uuid", "current_date", "current_time",
    "current_timestamp", "localtimestamp",
)  # fmt: skip
_OTHER_NAMES = {
    "int": "cast(x as bigint)", "float": "cast(x as double)", "str": "cast(x as text)",
    "where": "if(condition, a, b)", "iif": "if(condition, a, b)", "clip": "least(greatest(x, low), high)",
    "minimum": "least(a, b)", "maximum": "greatest(a, b)", "isin": "x in (a, b)",
    "startswith": "starts_with(x, 'a')", "endswith": "ends_with(x, 'a')", "strip": "trim(x)",
    **dict.fromkeys(("isnull", "isna", "isnan", "is_null"), "x is null"),
    **dict.fromkeys(("notnull", "notna", "isfinite"), "x is not null"),
    **dict.fromkeys(("fillna", "nvl"), "coalesce(x, 0)"),
    **dict.fromkeys(("to_date", "to_datetime"), "strptime(x, '%d/%m/%Y')"),
    **dict.fromkeys(("date_add", "dateadd"), "x + interval 1 day"),
}  # fmt: skip


def for_mark(mark: str) -> str | None:
    return _MARKS.get("/*" if mark.startswith("/*") else mark)


def no_value(found: str) -> str:
    return f"a value belongs here, not {quoted(found)}." if found else "a value is missing at the end."


def no_operator(before: str, found: str) -> str:
    return _AFTER_VALUE.get(found.lower()) or (
        f"an operator belongs between {quoted(before)} and {quoted(found)}. A column's name with spaces or "
        "signs goes in \"double quotes\", and text in 'single quotes'."
    )


def for_function(name: str, rest: str, known: Collection[str]) -> str:
    """`rest` is the expression from the name on."""
    lower = name.lower()
    last = lower.rpartition(".")[2]
    if last in _VARYING:
        instead = (
            "split() or sample the data set" if last.startswith("rand") else "a literal, as '2024-03-07'"
        )
        return f"{last}() is not supported: {_REPEATABLE} Use {instead}."
    if last in _AGGREGATES:
        instead = " Within a row, use least(a, b) or greatest(a, b)." * (last in ("min", "max"))
        return f"{last}() is not supported, nor any aggregate or window: {_ONE_ROW}{instead}"
    if last == "exists":
        return NO_QUERIES
    problem = f"there is no function {quoted(name)}."
    if last in _OTHER_NAMES:
        return f"{problem} Write: {_OTHER_NAMES[last]}."
    if last in known and last != lower:
        instead = "ln(x) for the natural logarithm" if last == "log" else f"{last}(x, ...)"
        return f"{problem} An expression is SQL, and runs no Python. Write {instead}."
    if near := get_close_matches(last, known, 1, 0.7):
        problem += f" Did you mean {near[0]}()?"
    if whole := re.match(r"[^()]{1,60}\([^(),']{1,30}\)", rest):
        problem += f" If it is a column's name, put it in double quotes: {quoted(whole[0], None)}."
    return problem


def for_column(script: Script, node: Node, columns: ColumnNames) -> str:
    name, lower = node.value, node.value.lower()
    problem, names = f"there is no column {quoted(name)}.", [str(name) for name in columns.names]
    for longer in sorted(names, key=len, reverse=True):
        nearby = script.text[max(node.end - len(longer), 0) : node.start + len(longer)]
        if len(longer) > node.end - node.start and longer.lower() in nearby.lower():
            return f"{problem} A name with spaces or signs goes in double quotes: {quoted(longer, None)}."
    if lower in ("none", "nan", "na", "np.nan", "pd.na"):
        return f"{problem} A gap is null, and is found by: x is null."
    if lower in _VARYING:
        return f"{lower} is not supported: {_REPEATABLE} Use a literal, as '2024-03-07'."
    if inner := [other for other in names if other.startswith((f"{name}[", f"{name}."))]:
        return f"{quoted(name)} holds several columns. Name one of them: {listed(inner, 6)}."
    by_loose = {loosely(other): other for other in names}
    is_quoted = script.text[node.start] == '"'
    compared = re.search(r"(=|<>|like|then|else|,|\|\||in\s*\()\s*$", script.text[: node.start][-20:], re.I)
    if near := get_close_matches(loosely(name), by_loose, 1, 0.8 if is_quoted and compared else 0.6):
        problem += f" Did you mean {quoted(by_loose[near[0]])}?"
    if is_quoted or (compared and not near):
        problem += f" If it is text, put it in single quotes: '{printable(name[:60])}'."
    return f"{problem} The columns are {listed(names, 20)}."
