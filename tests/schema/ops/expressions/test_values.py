"""Where expressions differ from DuckDB, or go beyond it: gaps, failed rows, times and names."""

import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

from rowfeed.schema.ops.expressions.expression import Expression, Operand, Read
from tests.schema.ops.expressions.generating import random_table
from tests.schema.ops.expressions.running import columns_of, compiled, outcome, run, values

NOON = datetime(2024, 3, 7, 12)


@pytest.mark.parametrize(
    "sql",
    ["7 / z", "z / z", "7 % z", "7 // z", "7.5 % z", "ln(z)", "sqrt(z - 1)", "exp(1000 + z)", "1 / (1 / z)",
     "1e308 * (z + 9)", "z ** -1", "1 / z > 0", "log(z + 1, 5)", "cast('inf' || left(z, 0) as double)"],
)  # fmt: skip
def test_what_is_not_finite_is_a_gap(sql):
    assert values(sql, z=[0]) == [None]


def test_a_number_gives_the_same_as_a_float_and_as_a_whole_number():
    for sql, expected in [
        ("n / 2", [3.5, -3.5]),
        ("n // 2", [3, -3]),
        ("left('abcdefgh', n)", ["abcdefg", "a"]),
    ]:
        assert values(sql, n=[7, -7]) == values(sql, n=[7.0, -7.0]) == expected


def test_ones_and_zeros_are_truths():
    flags = {"clicked": [1, 0, None], "n": [5, 5, 0]}
    table = pa.table(flags)
    assert run(compiled("clicked", table, condition=True), table).values.to_pylist() == [1, 0, None]
    assert values("not clicked", **flags) == values("clicked = False", **flags) == [0, 1, None]
    assert values("clicked = 'true'", **flags) == [1, 0, None]
    assert values("(n > 1) + (n > 2) + (clicked is true)", **flags) == [3, 2, 0]


@pytest.mark.parametrize(
    ("sql", "expected", "failed"),
    [
        ("cast(s as int)", [1, None, None, None], [1, 2]),
        ("try_cast(s as int)", [1, None, None, None], []),
        ("cast(s as int) is null", [0, None, None, 1], [1, 2]),
        ("case when s != 'a' then s::int else 0 end", [1, 0, None, 0], [2]),
        ("case when n = 2 then 0 when s::int = 1 then 1 else 2 end", [1, 0, None, 2], [2]),
        ("case s when 'a' then 0 when 'b' then 0 else s::int end", [1, 0, 0, None], []),
        ("if(n > 1, 0, s::int)", [1, 0, None, None], [2]),
        ("coalesce(n, s::int)", [1, 2, None, None], [2]),
        ("coalesce(s::int, n)", [1, None, None, None], [1, 2]),
        ("n < 2 and s::int > 0", [1, 0, None, None], [2]),
        ("s::int > 0 and n < 2", [1, 0, None, None], [2]),
        ("s::int > 0 or s in ('a', 'b')", [1, 1, 1, None], []),
        ("try_cast(s::int + 1 as text)", ["2", None, None, None], [1, 2]),
        ("if(n = 1, n * 9223372036854775807, 0)", [2**63 - 1, 0, 0, 0], []),
    ],
)
def test_a_row_fails_only_where_the_value_is_needed(sql, expected, failed):
    found = outcome(sql, s=["1", "a", "b", None], n=[1, 2, None, None])
    assert (found.values.to_pylist(), [row for row, _ in found.failures]) == (expected, failed)


@pytest.mark.parametrize(
    ("sql", "given", "words"),
    [
        ("cast(v as double)", "1,5", ['"1,5"', "try_cast"]),
        ("v * v", 2**40, ["1099511627776 * 1099511627776", "as double"]),
        ("strptime(v, '%d/%m/%Y')", "31/02/2024", ['"31/02/2024"', "%d/%m/%Y", "try_strptime"]),
        ("hour(v)", "7/3/2024", ['"7/3/2024"', "strptime"]),
        ("to_timestamp(v)", 1_709_812_800_000, ["1709812800000", "seconds", "unit"]),
        ("date '2024-03-07' + v", 1e300, ["1e+300 days", "9999"]),
        ("make_date(2023, 2, v)", 29, ["(2023, 2, 29)", "case when"]),
        ("substr('abc', v)", 1.5, ["1.5", "round()"]),
        ("cast(v as int)", "\x1b[0m", ['"\\x1b[0m"']),
    ],
)
def test_a_failure_names_the_value_and_the_remedy(sql, given, words):
    found = outcome(sql, v=[None, given])
    ((row, reason),) = found.failures
    assert row == 1 and found.values.null_count == 2
    assert all(word in reason for word in words), reason


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("at - '2024-03-06'", 1.5),
        ("at - iso", 0.25),
        ("at + 0.5", datetime(2024, 3, 8)),
        ("1 + at", datetime(2024, 3, 8, 12)),
        ("at - n * interval 10 minutes", datetime(2024, 3, 7, 11, 30)),
        ("interval 1 week + iso", datetime(2024, 3, 14, 6)),
        ("at - iso = interval 6 hour", 1),
        ("extract(epoch from at - iso)", 21_600),
        ("hour(iso)", 6),
        ("epoch_ms(at)", 1_709_812_800_000),
        ("at between '2024-03-07' and '2024-03-07T13:30+01:00'", 1),
        ("cast(date(at) + 1 as text)", "2024-03-08"),
        ("make_timestamp(2024, n, 7, 11, 59, 59.5)", NOON - timedelta(seconds=0.5)),
    ],
)
def test_times(sql, expected):
    assert values(sql, at=[NOON], iso=["2024-03-07T08:00:00+02:00"], n=[3]) == [expected]


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y %H.%M.%S",
        "%Y%m%d",
        "%y-%m-%d %I:%M %p",
        "%Y-%j",
        "%a, %d %b %Y %H:%M:%S.%f",
        "%Y年%m月%d日 %H%M",
    ],
)
def test_strptime_reads_what_python_reads(form):
    rng = random.Random(form)
    texts = []
    for _ in range(400):
        text = (NOON + timedelta(rng.uniform(-9000, 9000))).strftime(form)
        place = rng.choice([at for at, char in enumerate(text) if char.isdigit()])
        texts.append(rng.choice([text, text[:place] + rng.choice("012345x") + text[place + 1 :]]))
        texts.append(text.replace("/0", "/").replace("-0", "-").replace(" ", "  ", 1).upper())

    def read(text):
        try:
            return datetime.strptime(text, form)
        except ValueError:
            return None

    expected = list(map(read, texts))
    assert values(f"try_strptime(s, '{form}')", s=texts) == expected
    assert 20 < expected.count(None) < 400


def test_strptime_takes_zones_and_no_guess_at_digits_that_run_together():
    zoned = ["07.03.2024 13:30 +01:30", "07.03.2024 07:00 -0500", "07.03.2024 12:00 Z"]
    assert values("strptime(s, '%d.%m.%Y %H:%M %z')", s=zoned) == [NOON] * 3
    assert values("try_strptime(s, '%Y%m%d')", s=["202411", "2024111", "20240229"])[:2] == [None, None]


def test_iso_text_reads_alike_among_good_and_bad_rows():
    texts = [
        "2024-03-07 12",
        "2024-03-07T12:00",
        "2024-03-07 12:00:00.000",
        "2024-03-07 13:00+01",
        "0000-01-01",
    ]
    alone = [values("try_cast(s as timestamp)", s=[text])[0] for text in texts]
    assert alone == values("try_cast(s as timestamp)", s=texts) == [*[NOON] * 4, None]


@pytest.mark.parametrize(
    "name",
    ["at", "day", "date", "time", "timestamp", "end", "order", "group", "from", "select", "case", "when",
     "interval", "in", "is", "like", "as", "left", "year", "if", "cast", "escape", "between", "user.age",
     "scores[0]", "a.b[12].c", "größe", "年齢", "मूल्य", "1st_floor", "_x", "v0", "v1", "current_date"],
)  # fmt: skip
def test_names_need_no_quotes(name):
    sql = f"case when {name} between 1 and {name} then abs({name.upper()}) + {name} else -{name} end"
    assert values(sql, **{name: [2, -1]}) == [4, 1]
    assert values(f"{name} in (2) or {name} is null", **{name: [2, -1]}) == [1, 0]


def test_names_in_quotes():
    columns = {"PT08.S1(CO)": [1], 'a "b"': [2], "user.first name": [4], "null": [8], "a-b": [16]}
    expression = Expression(
        '"PT08.S1(CO)" + `a "b"` + user."First Name" + "null" + `a-b` + 0 * "a ""b"""', "x"
    )
    assert values(expression.text, **columns) == [31]
    assert expression.names(columns_of(columns)) == list(columns)
    assert expression.written_names()[2] == "user.First Name"


def test_text_is_trimmed_at_the_end_alone():
    names = {"name": ["Braund, Mr.", "Cher", "x,\xa0"]}
    assert values("split_part(name, ',', 2)", **names) == ["Mr.", None, None]
    assert values("split_part(name, ',', 2) in (' Mr.', '')", **names) == [1, 1, 0]


def test_literals():
    assert values("s = 'e\u0301' -- in NFC\n/* too */", s=["é"]) == [1]
    assert values("zip = '01234' and zip in ('1234.0', 1_000)", zip=[1234]) == [1]
    assert values("n = '9007199254740993'", n=[2**53, 2**53 + 1]) == [0, 1]
    assert values("-9223372036854775808", n=[1, 2]) == [-(2**63)] * 2
    assert values("null", n=[1]) == [None]
    assert values(f"n in ({', '.join(map(str, range(0, 9000, 3)))})", n=[3, 4, None]) == [1, 0, None]
    assert values(" or ".join(f"n = {k}" for k in range(1000)), n=[999, 1000]) == [1, 0]
    assert values(" + ".join(["n"] * 240), n=[2]) == [480]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("substr(zip, 1, 2)", "01"),
        ("cast(zip as text)", "01234"),
        ("zip like '012%' and zip > 1000", 1),
        ("left(coalesce(zip, '00000'), 2) || if(zip > 1, zip, '007')", "0101234"),
        ("coalesce(zip, 'none')", "01234"),
        ("(zip + 0) || ''", "1234"),
        ("strptime(day || ' 12', '%d/%m/%Y %H') - day", 0.5),
    ],
)
def test_a_column_used_as_text_is_read_as_written(sql, expected):
    operands = {"zip": Operand("number", True), "day": Operand("time", True)}
    given = {
        Read("zip", False): 1234, Read("zip", True): "01234",
        Read("day", False): datetime(2024, 3, 7), Read("day", True): "07/03/2024",
    }  # fmt: skip
    program = Expression(sql, "derive=").compile(columns_of(operands), operands)
    assert (
        program.run({read: pa.array([given[read]]) for read in program.reads}, 1).values[0].as_py()
        == expected
    )


def test_a_program_pickles_and_serves_threads():
    table = random_table(random.Random(0), 5000)
    program = compiled("hour(at) + length(s || i) + try_cast(digits as int) * (s in ('a', 'US'))", table)
    copy = pickle.loads(pickle.dumps(program))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: run(copy, table).values, range(16)))
    assert all(one == run(program, table).values for one in found) and found[0].null_count < 5000


def test_sqlglot_is_imported_late_and_pandas_never():
    script = """if True:
        import sys
        from rowfeed.schema.naming import ColumnNames
        from rowfeed.schema.ops.cells import ColumnType
        from rowfeed.schema.ops.expressions import expression as e, values
        assert "sqlglot" not in sys.modules
        sql = "s in ('a', 'b') and s ilike 'A%' or hour(strptime(s, '%d %b')) / 2 > coalesce(s::int, 1.5)"
        columns = ColumnNames({"s": ColumnType()}, "")
        program = e.Expression(sql, "").compile(columns, {"s": e.Operand("text")})
        assert program.run({e.Read("s", False): values.from_python(["a", "1 Mar"])}, 2).failures
        assert program.may_match({"s": e.Bounds("a", "a", False, True)})
        assert "pandas" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)
