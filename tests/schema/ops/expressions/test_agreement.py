"""Expressions give what DuckDB gives."""

import random

import duckdb
import pyarrow as pa
import pytest

from rowfeed.errors import DataError
from tests.schema.ops.expressions.generating import (
    assert_same,
    duckdb_values,
    oracle,
    random_expression,
    random_table,
)
from tests.schema.ops.expressions.running import compiled, run


@pytest.mark.long
@pytest.mark.parametrize(("depth", "count"), [(1, 1200), (2, 600), (3, 300)])
def test_random_expressions(depth, count):
    rng = random.Random(depth)
    table = random_table(rng, 83).slice(3)  # so that no array starts at its buffer's start
    connection = oracle(table)
    for _ in range(count):
        sql = random_expression(rng, depth=depth)
        program = compiled(sql.ours, table)
        values, failures = run(program, table)
        assert not failures, sql
        assert values.type in {"number": (pa.int64(), pa.float64()), "text": (pa.string(),)}.get(
            program.kind, (pa.timestamp("us"),)
        )
        assert_same(values.to_pylist(), duckdb_values(connection, sql.duckdb), sql)


def test_a_row_has_one_value_whatever_rows_are_beside_it():
    rng = random.Random(4)
    table = random_table(rng, 12)
    for _ in range(200):
        program = compiled(random_expression(rng, depth=2).ours, table)
        parts = [
            run(program, table.slice(start, size)).values for start, size in [(0, 0), (0, 1), (1, 2), (3, 9)]
        ]
        assert pa.concat_arrays(parts) == run(program, table).values


@pytest.mark.long
def test_operators_without_brackets_bind_alike():
    rng = random.Random(5)
    table = random_table(rng, 40)
    connection, compared = oracle(table), 0

    def number():
        words = [rng.choice(["i", "j", "-j", "j::bigint", "-i::bigint", "3::bigint"])]
        for _ in range(rng.randrange(4)):
            words += rng.choice([["+", "i"], ["-", "j"], ["*", "j"], ["- -", "i"], ["//", "3"], ["%", "7"]])
        return " ".join(words)

    def test():
        forms = ["{} < {}", "{} = {}", "{} between {} and {}", "{} not in (1, {})", "{} is not null", "flag",
                 "{} is distinct from {}", "s || {} like 'a%'", "'a' || {} = 'a' || {}", "{} > {} is true",
                 "{} = {} is null", "2 * j ** 2 + 1 > {}", "2 ^ j ^ 2 > {}",
                 "{} not between {} and {}"]  # fmt: skip
        return "not " * rng.choice([0, 0, 1, 2]) + rng.choice(forms).format(number(), number(), number())

    for _ in range(400):
        sql = test() + "".join(rng.choice([" and ", " or "]) + test() for _ in range(rng.randrange(3)))
        try:
            ours = run(compiled(sql, table), table).values.to_pylist()
        except DataError as error:  # some versions of sqlglot bind `a = b is null` otherwise
            assert "add brackets" in str(error) and " is " in sql
            continue
        assert_same(ours, duckdb_values(connection, sql), sql)
        compared += 1
    assert compared > 250


@pytest.mark.long
@pytest.mark.parametrize(
    "sql",
    [
        *("i + j", "i - j", "i * j", "-i", "abs(i)", "i // nullif(j, 0)", "round(i, -1)", "round(i, -18)"),
        *("cast(x as bigint)", "cast(s as bigint)", "cast(s as boolean)", "i > x", "i = j", "i in (j, x)"),
        *("round(x, 2)", "round(x, -2)", "cast(x as text)", "x in (0, 2.5::double)", "least(i, x)"),
    ],
)
def test_extreme_values_fail_in_the_same_rows(sql):
    wholes = [0, 1, -1, 2**53 + 1, 3_037_000_500, -(2**31), 2**62, 2**63 - 1, -(2**63), None]
    reals = [-0.0, 2.5, 2.675, -3.5, 2.0**63, -(2.0**63), 1e300, 1e-320, 123456789012.5, None]
    texts = ["1", "2.5", "-2.5", "+7", "9223372036854775807", "9223372036854775808", "1e3", "yes", "a", None]
    table = pa.table(
        {"i": wholes * 10, "j": sorted(wholes * 10, key=str), "x": reals[::-1] * 10, "s": texts * 10}
    )
    connection, (values, failures) = oracle(table), run(compiled(sql, table), table)
    failed = []
    for row, value in enumerate(values.to_pylist()):
        try:
            one = f"select {sql} from (select * from t where rowid = {row})"
            assert_same(
                [value], [connection.execute(one).fetchall()[0][0]], table.slice(row, 1).to_pylist(), 0
            )
        except duckdb.DataError:
            failed.append(row)
            assert value is None
    assert [row for row, _ in failures] == failed
