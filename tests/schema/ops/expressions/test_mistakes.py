"""A mistake is refused before any row is read, with its place and its remedy."""

import random

import pyarrow as pa
import pytest

from rowfeed.errors import DataError
from rowfeed.schema.ops.expressions.expression import Expression, Operand
from tests.schema.ops.expressions.generating import random_expression, random_table
from tests.schema.ops.expressions.running import columns_of, compiled, outcome, run

KINDS = {
    "price": "number", "n": "number", "country": "text", "at": "time", "PT08.S1(CO)": "number",
    "NO2(GT)": "number", "fnl-wgt": "number", "first name": "text",
    "scores[0]": "number", "scores[1]": "number", "名前": "text",
}  # fmt: skip


def refusal(sql, condition=True):
    operands = {name: Operand(kind) for name, kind in KINDS.items()}
    with pytest.raises(DataError) as caught:
        Expression(sql, "where=").compile(columns_of(KINDS), operands, condition=condition)
    return str(caught.value)


@pytest.mark.parametrize(
    ("sql", "marked", "words"),
    [
        ("n > 1 and prise < 2", "prise", 'Did you mean "price"?'),
        ('country = "US"', '"US"', "single quotes: 'US'"),
        ("country in (US, FR)", "US", "single quotes: 'US'"),
        ("lenght(country) > 1", "lenght", "Did you mean length()?"),
        ("(n > 1) & (n < 3)", "&", "write and"),
        ("n > 1 && n < 3", "&&", "write and"),
        ("n > 1 | n < 3", "|", "write or"),
        ("~n", "~", "write not"),
        ("n == None", "None", "is null"),
        ("n is not None", "None", "is null"),
        ("n = null", "null", "is null"),
        ("n <> NULL", "NULL", "is not null"),
        ("country = ''", "''", "is null"),
        ("country in ('a', ' >50K')", "' >50K'", "Write '>50K'"),
        ("1 < n < 5", "1 < n < 5", "between 1 and 5"),
        ("country in ['a', 'b']", "[", "round brackets"),
        ("country in ()", "(", "one or more"),
        ("country = ‘US’", "‘", "curly quote"),
        ("country = 'US", "'", "never closed"),
        ("fnl-wgt > 1", "fnl", 'double quotes: "fnl-wgt"'),
        ("PT08.S1(CO) > 1", "PT08.S1", 'double quotes: "PT08.S1(CO)"'),
        ("NO2(GT) > 1", "NO2", 'double quotes: "NO2(GT)"'),
        ("first name = 'a'", "name", "double quotes"),
        ("scores > 1", "scores", '"scores[0]", "scores[1]"'),
        ("np.log(n) > 1", "np.log", "ln(x)"),
        ("n.isna()", "n.isna", "x is null"),
        ("1 if n else 0", "if", "case when"),
        ("n => 1", "=>", ">="),
        ("n --1 > 0", "--", "comment"),
        ("exp(-n ** 2) > 0", "-n ** 2", "-(x ** 2)"),
        ("n > @limit", "@", "f-string"),
        ("where n > 1", "where", "without the word"),
        ("n >", "", "missing at the end"),
        ("(n > 1", "(", "never closed"),
        ("n > 1)", ")", "closes nothing"),
        ("case when n then 1", "case", "no end"),
        ("n between 1 or 2", "or", "between a and b"),
        ("at > now()", "now", "same value each time"),
        ("at > current_date", "current_date", "same value each time"),
        ("random() < 0.1", "random", "split()"),
        ("n > avg(n)", "avg", "one row at a time"),
        ("max(n, 1) > 2", "max", "greatest(a, b)"),
        ("abs(n) over (order by at)", "over", "windows"),
        ("n in (select n from t)", "select", "join="),
        ("n > 1; drop table t", ";", "several statements"),
        ("__import__('os').system('true')", "__import__", "no function"),
        ("country > 5", "country", "try_cast(country as double)"),
        ("(n + 1) * 2 = 'a'", "'a'", "cast((n + 1) * 2 as text)"),
        ("country", "country", "country = 'yes'"),
        ("country + 'a' = 'b'", "country + 'a'", "||"),
        ("hour(n) = 1", "n", "to_timestamp(n)"),
        ("n + interval 1 day > 1", "n", "to_timestamp(n)"),
        ("at > 2024-03-07", "2024-03-07", "single quotes"),
        ("at > '07/03/2024'", "'07/03/2024'", "2024-03-07"),
        ("at > date '2023-02-29'", "date '2023-02-29'", "not a time"),
        ("at + at > 1", "at", "epoch(at)"),
        ("at - at > interval 1 month", "interval 1 month", "vary in length"),
        ("at + interval 1 fortnight", "interval 1 fortnight", '"week"'),
        ("round(n, 1, 2)", "round(n, 1, 2)", "takes 1 to 2 arguments, not 3"),
        ("if(n, 1)", "if(n, 1)", "takes 3 arguments"),
        ("n::decimal(9, 2)", "decimal", "round(x, 2)"),
        ("cast(n, 1)", "cast(n, 1)", "cast(x as bigint)"),
        ("extract(hours_ from at)", "hours_", '"hour"'),
        ("strptime(country, '%Y-%Q')", "strptime(country, '%Y-%Q')", '"%Q"'),
        ("strptime(country, '%Y-%m %H:%m')", "strptime(country, '%Y-%m %H:%m')", "the minute %M"),
        ("strftime(at, 'yyyy-MM')", "strftime(at, 'yyyy-MM')", "%d/%m/%Y"),
        ("strptime(country, 名前)", "名前", "needs a literal"),
        ("regexp_matches(country, '(?=a)')", "regexp_matches(country, '(?=a)')", "RE2"),
        ("regexp_matches(country, 'a', 'x')", "regexp_matches(country, 'a', 'x')", "options"),
        ("regexp_extract(country, 'a', 1)", "regexp_extract(country, 'a', 1)", "no group 1"),
        (
            "regexp_replace(country, 'a', '\\q', 'g')",
            "regexp_replace(country, 'a', '\\q', 'g')",
            "cannot be used",
        ),
        ("lpad(country, 1e9, 'x')", "lpad(country, 1e9, 'x')", "at most 1,000"),
        ("n > 1e999", "1e999", "too large"),
    ],
)
def test_the_place_and_the_remedy(sql, marked, words):
    problem, shown, carets = refusal(sql).split("\n")
    assert words in problem and shown == f"    {sql}"
    start = int(problem.removeprefix("where=, character ").partition(":")[0]) - 1
    assert sql[start:].startswith(marked) and carets.index("^") == start + 4
    assert carets.count("^") == (len(marked.encode("gb18030")) if marked == "名前" else len(marked) or 1)


def test_a_long_expression_is_shown_round_its_mistake_and_cannot_drive_a_terminal():
    message = refusal("n > 1 and\n" * 50 + "country = '\x1b[2J' and prise > 1" + " and n > 1" * 50)
    _, shown, carets = message.split("\n")
    assert len(shown) < 120 and "\x1b" not in message
    assert shown[carets.index("^") :].startswith("prise")


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        (" ", "is empty"),
        ("n = '\ud800'", "not a character"),
        ("(" * 5000 + "n" + ")" * 5000, "too deeply"),
        ("not " * 5000 + "n", "too deeply"),
        ("n" + " + 1" * 5000, "too deeply"),
        (" or ".join(["n = 1"] * 3000), "5,000 columns and operations"),
        ("n in (" + "1, " * 100_000 + "1)", "join="),
        ("replace(" * 8 + "'a'" + ", 'a', 'aaaaaaaaaaaaaaaa')" * 8, "Make less"),
        ("n " + "/* " * 80_000, "never closed"),
        ("at + interval '" + "1 day   " * 50 + "!'", "an interval is written"),
    ],
    ids=range(10),
)
def test_absurd_sizes(sql, words):
    assert words in refusal(sql, condition=False)


@pytest.mark.long
@pytest.mark.parametrize(
    "call",
    [
        "replace(s, 'a', '{}')",
        "regexp_replace(s, '', '{}', 'g')",
        "s || '{}'",
        "'{}'",
        "if(s = 'a', s, '{}')",
    ],
)
def test_text_that_would_fill_the_memory_is_not_made(call):
    with pytest.raises(DataError, match="MiB of text"):
        outcome(call.format("b" * 1000), s=["a" * 40] * 300_000)


def test_columns_of_unknown_kind_pass_every_check_of_types():
    rng = random.Random(0)
    table = random_table(rng, 1)
    unknown = dict.fromkeys(table.column_names, Operand(None))
    for _ in range(500):
        sql = random_expression(rng, depth=2).ours
        program = Expression(sql, "derive=").compile(columns_of(unknown), unknown)
        assert program.kind in (None, compiled(sql, table).kind), sql


def test_any_jumble_of_words_runs_or_is_a_data_error():
    rng = random.Random(1)
    table = random_table(rng, 5)
    ran = 0
    for _ in range(2500):
        words, others = (random_expression(rng, depth=1).ours.replace("(", "( ").split() for _ in range(2))
        place = rng.randrange(len(words))
        extremes = ["null", "9223372036854775807", "-1e300", "''", "at", "s", "interval 1 day", "true"]
        ending = words[place][len(words[place].rstrip(",)")) :]
        words[place] = rng.choice([rng.choice(others), "", rng.choice(extremes) + ending])
        try:
            values = run(compiled(" ".join(words), table), table).values
        except DataError:
            continue
        assert len(values) == 5 and isinstance(values, pa.Array)
        ran += 1
    assert 200 < ran < 2000
