"""Row groups are skipped by their statistics, and never one that has a matching row."""

import io
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import inf, isfinite, nan

import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowfeed.formats.parquet.bounds import group_bounds
from rowfeed.schema.ops.expressions.expression import Bounds, Expression, Operand
from rowfeed.schema.values import tidy
from tests.schema.ops.expressions.generating import random_expression, random_table
from tests.schema.ops.expressions.running import columns_of, compiled, run

OPS = ["=", "!=", "<", "<=", ">", ">="]


def written(table, rows, **options):
    pq.write_table(table, sink := io.BytesIO(), row_group_size=rows, **options)
    return pq.ParquetFile(sink)


def all_bounds(file, names, has_na_values=False):
    return [group_bounds(file.metadata, group, names, has_na_values) for group in range(file.num_row_groups)]


def skipped(sql, seen, bounds):
    """How many groups are, after checking that none of them should have been read."""
    program, size, count = compiled(sql, seen, condition=True), len(seen) // len(bounds), 0
    values, failures = run(program, seen)
    wanted = {row // size for row in [*dict(failures), *(r for r, v in enumerate(values.to_pylist()) if v)]}
    for group, found in enumerate(bounds):
        if not program.may_match(found):
            assert group not in wanted, (sql, found, seen.slice(group * size, size).to_pydict())
            count += 1
    return count


@pytest.mark.long
@pytest.mark.parametrize("order", ["i", "s", "at"])
def test_random_conditions(order):
    rng = random.Random(order)
    table = random_table(rng, 48).sort_by(order)
    bounds = all_bounds(written(table, 3), table.column_names)
    conditions = [random_expression(rng, "truth", rng.choice([1, 1, 2])).ours for _ in range(500)]
    assert sum(skipped(sql, table, bounds) for sql in conditions) > 500


def combined(rng, test):
    forms = ["{}", "{}", "not ({})", "{} and {}", "{} or {}", "not ({} and {})", "not ({} or {})",
             "({}) is false", "({}) is null", "({}) is not true"]  # fmt: skip
    return rng.choice(forms).format(test(), test())


@pytest.mark.long
@pytest.mark.parametrize("writer", ["pyarrow", "polars"])
def test_text_that_is_not_tidy(writer):
    rng = random.Random(0)
    letters = [*"AAEEKUaez01<-", " ", "\t", "\xa0", "\ufeff", "\u0301", "\u0338", "\u212a", "É", "日", "\x01"]

    def word():
        return "".join(rng.choices(letters, k=rng.choice([1, 2, 2, 3])))

    stored = [rng.choice(["", "", "A", "E", "0", "x" * 70]) + word() for _ in range(900)]
    stored = [text for at in range(0, 900, 90) for text in sorted(stored[at : at + 90])]
    if writer == "polars":
        polars.DataFrame({"s": stored}).write_parquet(sink := io.BytesIO(), row_group_size=3)
    file = pq.ParquetFile(sink) if writer == "polars" else written(pa.table({"s": stored}), 3)
    seen = [tidy(text) or None for text in stored]
    bounds = all_bounds(file, ["s"])
    for row, text in enumerate(seen):
        if found := bounds[row // 3].get("s"):
            assert found.may_be_null if text is None else found.low <= text <= found.high, (
                stored[row],
                found,
            )

    def test():
        a, b = rng.choices(list(filter(None, seen)), k=2)
        forms = [f"s {rng.choice(OPS)} '{a}'", f"s in ('{a}', '{b}')", f"s like '{a[:2]}%'", f"'{a}' = s",
                 f"starts_with(s, '{a}')", f"s like '{a[0]}_'", f"s between '{a}' and '{b}'",
                 "s is null"]  # fmt: skip
        return rng.choice(forms)

    assert sum(skipped(combined(rng, test), pa.table({"s": seen}), bounds) for _ in range(150)) > 3000


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "pool"),
    [
        (pa.float64(), [nan, inf, -inf, 0.0, -0.0, 0.1, -2.5, 3.0, 1e308, 2.0**53]),
        (pa.float32(), [nan, inf, 0.1, 0.7, -2.5, 16777217.0]),
        (pa.int8(), [-128, -1, 0, 3, 127]),
        (pa.int64(), [-(2**63), -1, 0, 3, 2**53, 2**53 + 1, 2**62, 2**63 - 1]),
        (pa.uint32(), [0, 3, 2**31, 2**32 - 1]),
        (pa.uint64(), [0, 3, 2**53 + 1, 2**63, 2**64 - 1]),
        (pa.decimal128(9, 2), [Decimal(text) for text in ["-1.10", "0", "0.10", "3", "1.28", "9999999.99"]]),
        (pa.decimal128(30, 0), [Decimal(whole) for whole in [-5, 0, 2**53 + 1, 10**25]]),
        (pa.bool_(), [False, True]),
    ],
    ids=str,
)
def test_numbers_of_every_type(kind, pool):
    rng = random.Random(str(kind))
    stored = pa.array(rng.choices([*pool, None], k=80), kind)
    bounds = all_bounds(written(pa.table({"n": stored}), 2, store_decimal_as_integer=True), ["n"])
    known = [None if one is None or not isfinite(one) else one for one in stored.to_pylist()]
    is_whole = all(one is None or (not isinstance(one, float) and one == int(one) < 2**63) for one in known)
    seen = pa.table({"n": [one if one is None else (int if is_whole else float)(one) for one in known]})

    def test():
        a, b = rng.choices(seen["n"].drop_null().to_pylist(), k=2)
        n = rng.choice(
            ["n", "n", "n", "-n", "n + 1", "n * 2", "n / 4", "1 / n", "n - n", "floor(n)", "n::double"]
        )
        forms = [f"{n} {rng.choice(OPS)} {a}", f"{n} in ({a}, {b})", f"{n} in ({a}, null)", f"{n} is null", n,
                 f"{n} between {a} and {b}", f"n::bigint > {a}"]  # fmt: skip
        return rng.choice(forms)

    assert sum(skipped(combined(rng, test), seen, bounds) for _ in range(150)) > 300


@pytest.mark.parametrize(
    ("sql", "kept"),
    [
        ("n >= 80", [8, 9]),
        ("not n < 80 and x < 8.5", [8]),
        ("n between 15 and 10 + 15", [1, 2]),
        ("n in (5, 95, 1000) or n = '42'", [0, 4, 9]),
        ("n / 10 + 1 > 9.5", [8, 9]),
        ("id = 1500000000000003000000", []),
        ("id = 1500000000003000000", [3]),
        ("n is null", []),
        ("rare is not null", [0]),
        ("rare > 0", [0]),
        ("flag", [9]),
        ("country = 'US'", [7, 8, 9]),
        ("country != 'US'", [0, 1, 2, 3, 4, 5, 6, 7]),
        ("country in ('DE', 'ZA')", [0, 1, 2]),
        ("country like 'F%'", [2, 3, 4]),
        ("lower(country) = 'de'", [0, 1, 2, 7]),
        ("iso >= '2024-04-01'", [9]),
        ("at >= '2024-04-01'", [9]),
        ("at + interval 10 day < '2024-01-12'", [0]),
        ("cast(at as date) = '2024-01-15'", [1]),
        ("date_trunc('month', at) = '2024-02-01'", [3, 4, 5]),
        ("year(at) = 2023 or extract(year from day) > 2024", []),
        ("day = date '2024-01-11'", [1]),
        ("to_timestamp(n * 86400) < '1970-01-05'", [0]),
        ("n < 10 and cast(country as int) > 0", [0]),
        ("n < 10 or cast(country as int) > 0", list(range(10))),
        ("user.age > 95", [9]),
        ("false", []),
    ],
)
def test_the_usual_conditions_skip_groups(sql, kept):
    times = [datetime(2024, 1, 1, 12) + timedelta(days) for days in range(100)]
    table = pa.table(
        {
            "n": range(100),
            "x": [n / 10 for n in range(100)],
            "id": [15 * 10**17 + n * 10**5 for n in range(100)],
            "rare": [1, *[None] * 99],
            "flag": [n > 95 for n in range(100)],
            "country": pa.array(["DE"] * 25 + ["FR"] * 25 + ["GB"] * 25 + ["US"] * 25).dictionary_encode(),
            "iso": [str(time.date()) for time in times],
            "at": pa.array(times, pa.timestamp("ns", "Asia/Tokyo")),
            "day": [time.date() for time in times],
            "user": [{"age": n} for n in range(100)],
        }
    )
    kinds = dict.fromkeys([*table.column_names, "user.age"], "number")
    kinds |= {"country": "text", "iso": "text", "at": "time", "day": "time"}
    operands = {name: Operand(kind) for name, kind in kinds.items()}
    program = Expression(sql, "where=").compile(columns_of(kinds), operands, condition=True)
    bounds = all_bounds(written(table, 10), kinds)
    assert [group for group, found in enumerate(bounds) if program.may_match(found)] == kept


def test_times_are_bounded_in_utc_whatever_their_unit():
    noon = datetime(2024, 3, 7, 12)
    columns = {
        unit: pa.array([noon.replace(tzinfo=UTC)], pa.timestamp(unit, "+05:00")) for unit in ("s", "ms", "us")
    }
    columns |= {"ns": pa.array([1_709_812_800_000_000_700], pa.timestamp("ns")), "day": [date(1900, 1, 2)]}
    (found,) = all_bounds(written(pa.table(columns), 1), columns)
    assert found["s"] == found["ms"] == found["us"] == Bounds(noon, noon, False)
    assert noon - timedelta(seconds=1) < found["ns"].low <= noon < found["ns"].high
    assert found["day"].low == datetime(1900, 1, 2)


def test_columns_in_doubt_have_no_bounds():
    table = pa.table(
        {
            "list": [[1]],
            "span": [timedelta(1)],
            "clock": pa.array([1], pa.time32("ms")),
            "bytes": [b"a"],
            "far": pa.array([2**31 - 1], pa.date32()),
            "old": [datetime(2024, 3, 7)],
            "a.b": [1],
            "a": [{"b": 2}],
            "plain": [1],
        }
    )
    names = [*table.column_names, "list.list.element", "absent"]
    assert list(all_bounds(written(table, 1, use_deprecated_int96_timestamps=True), names)[0]) == ["plain"]
    assert all_bounds(written(table, 1, write_statistics=False), names) == [{}]


def test_a_chunk_whose_type_is_damaged_has_no_bounds():
    pq.write_table(pa.table({"n": [1]}), sink := io.BytesIO())
    before, found, after = sink.getvalue().rpartition(b"\x1c\x15\x04")  # a chunk's metadata starts: INT64
    footer = pq.read_metadata(io.BytesIO(before + found[:2] + b"\x08" + after))
    assert footer.row_group(0).column(0).physical_type == "FLOAT"
    assert group_bounds(footer, 0, ["n"], False) == {}


def test_na_values_may_make_any_value_a_gap():
    table = pa.table({"n": [999, 999], "s": ["?", "?"]})
    file = written(table, 2)
    for sql in ("n is null", "coalesce(s, 'a') = 'a'"):
        program = compiled(sql, table, condition=True)
        assert [program.may_match(all_bounds(file, ["n", "s"], has)[0]) for has in (False, True)] == [
            False,
            True,
        ]


def test_exact_values_are_evaluated_and_bounds_of_another_kind_are_not_trusted():
    operands = {"month": Operand("number", True), "region": Operand("text"), "at": Operand("time")}
    bounds = {
        "month": Bounds(3, 3, False, is_exact=True),
        "region": Bounds("eu-west", "eu-west", False, is_exact=True),
        "at": Bounds("01/02/2024", "31/01/2024", False),
    }

    def may_match(sql):
        return (
            Expression(sql, "where=")
            .compile(columns_of(operands), operands, condition=True)
            .may_match(bounds)
        )

    assert may_match("month % 2 = 1 and split_part(region, '-', 1) = 'eu'")
    assert not may_match("month % 2 = 0 or upper(region) like '%EAST' and at > '2024-01-01'")
    assert may_match("at < '2020-01-01'") and may_match("at is null") and may_match("month like '03'")
    assert may_match("region::int > 0")
