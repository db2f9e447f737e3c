"""Random tables, and random expressions over them that never fail, each also in DuckDB's spelling.

Compare what `sql.ours` gives with `duckdb_values(oracle(table), sql.duckdb)`, by `assert_same`.
"""

import math
import random
import re
from datetime import datetime, timedelta
from typing import NamedTuple

import duckdb
import pyarrow as pa

TYPES = ("whole", "real", "truth", "text", "time")
COLUMNS = {
    "whole": ["i", "j", "order"],
    "real": ["x", "two words"],
    "truth": ["flag"],
    "text": ["s", "größe", "digits"],
    "time": ["at", "day"],
}
WORDS = [
    "US",
    "us",
    "a",
    "ab",
    "abab",
    "a b",
    "b,a,c",
    "it's",
    "50%",
    "a_b",
    "Édouard",
    "naïve",
    "日本語",
    "x\\y",
]
DIGITS = [
    "7",
    "-12",
    "007",
    "2.5",
    "1e3",
    "x1",
    "2024-03-07",
    "2023-02-29",
    "1999-12-31 23:59:59.5",
    "31/01/2020",
]
_UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
_CHOICES = {
    "small": [str(number) for number in range(-4, 7)],
    "op": ["=", "==", "!=", "<>", "<", "<=", ">", ">=", "is distinct from", "is not distinct from"],
    "not": ["", "not "],
    "like": [
        "'a%'", "'%b'", "'%a%'", "'_'", "'a_b'", "'%'", "'u_'", "'É%d'", "'%\\%'", "'a%b%'", "'US'", "'__語'",
    ],
    "part": ["'a'", "'b'", "'ab'", "','", "' '", "'ï'", "'本'", "'0'", "''"],
    "regex": ["'(a)+'", "'^(a)(b)?'", "'([a-z]+)$'", "'(\\d+)'", "'\\b(b|c)'", "'([(,])(.)'", "'(?i)(U)S'"],
    "unit": [f"'{unit}'" for unit in _UNITS],
    "bare": _UNITS,
    "field": [*_UNITS, "dayofweek", "isodow", "dayofyear", "isoyear", "millisecond", "microsecond"],
    "format": [
        "'%Y-%m-%d'", "'%d/%m/%y %I:%M %p'", "'%Y%m%d%H%M%S'", "'%a %b %-d %Y %H:%M:%S.%f'", "'%B %Y'",
    ],
}  # fmt: skip

# <type> is an expression, <T> and <U> are of one type throughout, and any other <name> is one of `_CHOICES`.
# Where DuckDB spells a form differently, it follows " => ", with the parts numbered in their order.
_ANY_TYPE = [
    "coalesce(<T>, <T>)", "coalesce(<T>, null, <T>)", "ifnull(<T>, <T>)", "if(<truth>, <T>, <T>)",
    "case when <truth> then <T> end", "case when <truth> then <T> when <truth> then <T> else <T> end",
    "case <U> when <U> then <T> when <U> then null else <T> end",
]  # fmt: skip
_ORDERED = [*_ANY_TYPE, "nullif(<T>, <T>)", "least(<T>, <T>)", "greatest(<T>, <T>, <T>)"]
_FORMS = {
    "whole": [
        *_ORDERED, "(<whole> + <whole>)", "(<whole> - <whole>)", "(<whole> % 1000 * <small>)", "(- <whole>)",
        "(<whole> // <whole>) => (<0> // nullif(<1>, 0))", "(<whole> % <whole>) => (<0> % nullif(<1>, 0))",
        "abs(<whole>)", "sign(<real>) => sign(<0>)::bigint", "round(<whole>, <small>)", "length(<text>)",
        "(<truth> + <truth>) => (<0>::bigint + <1>::bigint)", "try_cast(<real> % 1e9 as bigint)",
        "try_cast(digits as bigint)", "<truth>::bigint", "strpos(<text>, <part>)",
        "position(<text> in <text>)", "<field>(<time>)", "extract(<bare> from <time>)",
        "date_part(<unit>, <time>)", "date_diff(<unit>, <time>, <time>)",
    ],
    "real": [
        *_ORDERED, "(<real> + <number>) => finite(<0> + <1>)", "(<number> - <real>) => finite(<0> - <1>)",
        "(<real> * <number>) => finite(<0> * <1>)", "(<number> / <number>) => finite(<0> / nullif(<1>, 0))",
        "(<real> % <number>) => (<0> % nullif(<1>, 0))",
        "(<real> // <real>) => trunc(finite(<0> / nullif(<1>, 0)))", "(- <real>)", "abs(<real>)",
        "floor(<real>)", "ceil(<real>)", "trunc(<real>)", "round(<real>)", "round(<real>, <small>)",
        "sqrt(<number>) => finite(try(sqrt(<0>)))", "<whole>::double", "coalesce(<real>, <whole>)",
        "try_cast(digits as double)", "epoch(<time>)",
        "(<time> - <time>) => ((epoch_us(<0>) - epoch_us(<1>)) / 864e8)",
    ],
    "truth": [
        *_ANY_TYPE, *["(<U> <op> <U>)"] * 4, "(<number> <op> <number>)", "(<truth> and <truth>)",
        "(<truth> or <truth>)", "(<truth> or <truth> and not <truth>)", "(not <truth>)", "(<U> is <not>null)",
        "(<truth> is <not>true)", "(<truth> is <not>false)", "(<truth> = true)",
        "(<U> <not>between <U> and <U>)", "(<U> <not>in (<U>, <U>))",
        "(<U> <not>in (<constant>, <constant>, <constant>))", "(<U> <not>in (<constant>, null))",
        "(<text> <not>like <like>)", "(<text> <not>ilike <like>)", "(<text> <not>like '%!%%' escape '!')",
        "(<text> like <text>)", "contains(<text>, <text>)", "starts_with(<text>, <part>)",
        "ends_with(<text>, <part>)", "regexp_matches(<text>, <regex>)", "regexp_full_match(<text>, <regex>)",
        "<number>::boolean", "(<time> <op> '2024-03-07')",
    ],
    "text": [
        *_ORDERED, "(<text> || <text>)", "(<text> || <part> || <whole>)", "concat(<text>, <whole>, <text>)",
        "lower(<text>)", "upper(<text>)", "reverse(<text>)", "trim(<text>)", "ltrim(<text>, 'ab')",
        "rtrim(<text>, <text>)", "substr(<text>, <small>)", "substring(<text>, <small>, <small>)",
        "substring(<text> from j for <small>)", "left(<text>, <small>)", "right(<text>, j)",
        "replace(<text>, <part>, <part>)", "split_part(<text>, <part>, <small>)",
        "lpad(<text>, <small>, '0')", "rpad(<text>, 7, 'é-')", "regexp_extract(<text>, <regex>)",
        "regexp_extract(<text>, <regex>, 1)", "regexp_replace(<text>, <regex>, '[\\0]')",
        "regexp_replace(<text>, <regex>, '-', 'g')", "cast(<whole> as text)",
        "cast(<number> / 7 + 0 as varchar)", "strftime(<time>, <format>)",
        "cast(<time> + interval 1 second as text)", "<time>::date::text", "dayname(<time>)",
        "strftime(<time>, '%j %V %G %u %w %A %g')",
    ],
    "time": [
        *_ORDERED, "(<time> + interval 90 minute)", "(<time> - interval '1 day 2 hours')",
        "(<time> + interval '13' month)", "(<time> - interval 1 year)",
        "(<time> + j) => (<0> + to_days(j::int))", "(<time> - j / 8) => (<0> - to_hours(3 * j))",
        "date_trunc(<unit>, <time>) => date_trunc(<0>, <1>)::timestamp",
        "cast(<time> as date) => <0>::date::timestamp", "try_cast(digits as timestamp)",
        "try_strptime(digits, '%d/%m/%Y')", "strptime(strftime(<time>, <format>), <same>)",
        "to_timestamp(<whole> % 100000 * 3600) => make_timestamp(<0> % 100000 * 3600 * 1000000)",
        "epoch_ms(<whole> % 100000 * 1001)",
        "make_date(2000 + j, <whole> % 6 + 6, 28) => make_date(2000 + j, <0> % 6 + 6, 28)::timestamp",
    ],
}  # fmt: skip
# These may differ in the last bit, so nothing is built upon them.
_INEXACT = [
    *(f"{name}(<number>) => finite(try({name}(<0>)))" for name in
      ("exp", "ln", "log", "log2", "log10", "cbrt", "sin", "cos", "tan", "asin", "acos", "atan", "tanh",
       "sinh", "radians", "degrees")),
    "log1p(<whole>) => finite(try(ln(1 + <0>)))", "log(3, <number>) => finite(try(log(3, <0>)))",
    "atan2(<whole>, <whole>)",
    *(f"{form} => finite(try(pow(<0>, <1>)))" for form in
      ("pow(<number>, <number>)", "(<number>) ** (<small>)", "(<number>) ^ (<real>)")),
]  # fmt: skip


class Sql(NamedTuple):
    ours: str
    duckdb: str


def random_table(rng: random.Random, count: int) -> pa.Table:
    """`flag` is a boolean, which an expression sees as 1 or 0. About a sixth of all values are gaps."""

    def column(make, kind):
        return pa.array([None if rng.random() < 0.16 else make() for _ in range(count)], kind)

    return pa.table(
        {
            "i": column(lambda: _value(rng, "whole"), pa.int64()),
            "j": column(lambda: rng.randint(-4, 6), pa.int64()),
            "order": column(lambda: rng.randint(-(10**6), 10**6), pa.int64()),
            "x": column(lambda: _value(rng, "real"), pa.float64()),
            "two words": column(lambda: rng.gauss(0, 1) * 10.0 ** rng.randint(-7, 17), pa.float64()),
            "flag": column(lambda: rng.random() < 0.5, pa.bool_()),
            "s": column(lambda: rng.choice(WORDS), pa.string()),
            "größe": column(lambda: rng.choice(WORDS) + rng.choice(WORDS), pa.string()),
            "digits": column(lambda: rng.choice(DIGITS), pa.string()),
            "at": column(lambda: _value(rng, "time"), pa.timestamp("us")),
            "day": column(lambda: datetime(2024, 2, 26) + timedelta(rng.randrange(14)), pa.timestamp("us")),
        }
    )


def random_expression(rng: random.Random, kind: str | None = None, depth: int = 3) -> Sql:
    """`kind` is one of `TYPES`."""
    kind = kind or rng.choice(TYPES)
    if kind == "real" and rng.random() < 0.25:
        return _filled(rng, rng.choice(_INEXACT), kind, depth)
    sql = _filled(rng, rng.choice(_FORMS[kind]), kind, depth)
    return sql._replace(duckdb=f"nullif(trim({sql.duckdb}), '')") if kind == "text" else sql


def oracle(table: pa.Table) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": 1})
    connection.register("given", table)
    connection.execute("create table t as select * from given")
    connection.execute("create macro finite(x) as nullif(nullif(nullif(x, 'inf'), '-inf'), 'nan')")
    connection.execute("pragma disable_optimizer")  # its rewrites take longer than these queries
    return connection


def duckdb_values(connection: duckdb.DuckDBPyConnection, sql: str) -> list:
    return [row[0] for row in connection.execute(f"select {sql} from t order by rowid").fetchall()]


def assert_same(ours: list, theirs: list, note: object, tolerance: float = 1e-12) -> None:
    for row, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        is_close = isinstance(b, float) and a is not None and math.isclose(a, b, rel_tol=tolerance)
        assert a == b or is_close, f"row {row}: {a!r} is not {b!r} for {note}"


def _value(rng, kind):
    if kind == "whole":
        return rng.choice([rng.randint(-3, 3), rng.randint(-200, 200)])
    if kind == "real":
        return rng.choice([rng.randint(-12, 12) / 4, round(rng.uniform(-100, 100), 3)])
    if kind == "time":
        start = rng.choice([datetime(1969, 12, 25), datetime(2020, 12, 26), datetime(2024, 2, 26)])
        span = rng.choice([timedelta(14), timedelta(4000)])
        step = rng.choice([timedelta(microseconds=1), timedelta(seconds=1), timedelta(hours=1)])
        return start + rng.randrange(span // step) * step
    return rng.choice(WORDS) if kind == "text" else rng.random() < 0.5


def _constant(rng, kind):
    value = _value(rng, kind)
    if kind == "text":
        return Sql(*["'" + value.replace("'", "''") + "'"] * 2)
    if kind in ("time", "truth"):
        return Sql(*[f"timestamp '{value}'" if kind == "time" else str(value)] * 2)
    return Sql(
        f"({value})" if value < 0 else str(value), f"'{value}'::{'bigint' if kind == 'whole' else 'double'}"
    )


def _part(rng, kind, depth):
    kind = rng.choice(["whole", "real"]) if kind == "number" else kind
    if depth > 0 and rng.random() < 0.6:
        return _filled(rng, rng.choice(_FORMS[kind]), kind, depth)
    if rng.random() < 0.3:
        return _constant(rng, kind)
    name = rng.choice(COLUMNS[kind])
    return Sql(rng.choice([f'"{name}"', f"`{name}`"]) if " " in name else name, f'"{name}"')


def _filled(rng, form, kind, depth):
    ours, _, theirs = form.partition(" => ")
    kinds, parts = {"T": kind, "U": rng.choice(["whole", "real", "text", "time"])}, []
    for name in re.findall(r"<(\w+)>", ours):
        if name in _CHOICES:
            parts.append(Sql(*[rng.choice(_CHOICES[name])] * 2))
        elif name in ("same", "constant"):
            parts.append(parts[-1] if name == "same" else _constant(rng, kinds["U"]))
        else:
            parts.append(_part(rng, kinds.get(name, name), depth - 1))

    def spelled(text, side):
        places = iter(range(len(parts)))
        return re.sub(r"<(\w+)>", lambda m: parts[int(m[1]) if m[1].isdigit() else next(places)][side], text)

    return Sql(spelled(ours, 0), spelled(theirs or ours, 1))
