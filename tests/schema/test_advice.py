"""Each option that a message about cells names gives the right values."""

import re

import pytest

import rowfeed as rf
from tests.advice import advised, warnings_of
from tests.tables import lines, quietly

GOOD = [(n, 0.5) for n in range(40)]
SKIP = {"on_error": "skip"}
ALL_BUT_THE_LAST = [39, 0.5]


def table(*odd, header="a,y", rows=GOOD):
    return lines(header, [*rows, *odd])


def last_row(data):
    """Its numbers, its categories as text, and its label."""
    x, y, *_ = data[-1]
    parts = x if isinstance(x, dict) else {"numeric": x}
    codes = zip(data.schema.categories, parts.get("categorical", ()), strict=True)
    label = data.schema.classes[y] if data.schema.classes else y.tolist()
    return [*parts["numeric"].tolist(), *(("", *column.values)[code] for column, code in codes), label]


# The text, the options, and each remedy with the last row that it gives.
CASES = {
    "a word": (
        table(("n.a.", 1.5)),
        {},
        [
            ({"na_values": ["n.a."]}, [19.5, 1.5]),
            (SKIP, ALL_BUT_THE_LAST),
            ({"categorical": ["a"]}, ["n.a.", 1.5]),
        ],
    ),
    "a unit in one cell": (
        table(("7 kg", 1.5)),
        {},
        [
            ({"na_values": ["7 kg"]}, [19.5, 1.5]),
            (SKIP, ALL_BUT_THE_LAST),
            ({"categorical": ["a"]}, ["7 kg", 1.5]),
        ],
    ),
    "a word as a label": (
        table((1, "high")),
        {},
        [(SKIP, ALL_BUT_THE_LAST), ({"task": "classification"}, [1, "high"])],
    ),
    "an infinite label": (table((1, "inf")), {}, [(SKIP, ALL_BUT_THE_LAST)]),
    "a word as a weight": (
        table((1, 1.5, "heavy"), header="a,y,w", rows=[(*row, 1) for row in GOOD]),
        {"sample_weight": "w"},
        [(SKIP, ALL_BUT_THE_LAST)],
    ),
    "an unclear comma": (
        table(('"1,234"', 1.5)).replace("0.5", "1").replace("1.5", "0"),
        {},
        [
            ({"thousands": {"a": ","}}, [1234, 0]),
            ({"decimal": {"a": ","}}, [pytest.approx(1.234), 0]),
            (SKIP, [39, 1]),
            ({"categorical": ["a"]}, ["1,234", 0]),
        ],
    ),
    "an infinity": (
        table(("inf", 1.5)),
        {},
        [({"na_values": ["inf"]}, [19.5, 1.5]), (SKIP, ALL_BUT_THE_LAST)],
    ),
    "a gap": (
        table(("", 1.5)),
        {"missing": "error"},
        [({"missing": "zero"}, [0, 1.5]), (SKIP, ALL_BUT_THE_LAST)],
    ),
    "a filled gap": (table(("", 1.5)), {}, [({"missing": "zero"}, [0, 1.5])]),
    "a word among dates": (
        table(("soon", 1.5), rows=[("2024-01-01", 0.5), ("2024-01-03", 0.5)] * 20),
        {},
        [({"na_values": ["soon"]}, [1, 1.5]), (SKIP, [2, 0.5])],
    ),
    "times": (
        table(rows=[("06.00.00", 0.5), ("18.00.00", 0.5)] * 20),
        {},
        [({"dates": {"a": "%H.%M.%S"}}, [0.75, 0.5])],
    ),
    "an unknown class": (
        table((1, "yes."), rows=[(0, "no"), (2, "yes")] * 20),
        {"classes": ["no", "yes"]},
        [({"label_map": {"yes.": "yes"}}, [1, "yes"]), (SKIP, [2, "yes"])],
    ),
    "dashes among numbers": (
        table(rows=[(1, 0.5), (3, 0.5), ("-", 0.5)] * 4),
        {},
        [({"categorical": ["a"]}, ["-", 0.5]), ({"na_values": ["-"]}, [2, 0.5])],
    ),
    "too many bad rows": (
        table(*[("inf", 1.5)] * 10),
        SKIP,
        [({"max_bad_fraction": 0.5}, ALL_BUT_THE_LAST), ({"na_values": ["inf"]}, [19.5, 1.5])],
    ),
    "an id": (
        table(header="a,id,y", rows=[(n % 2, n, 0.5) for n in range(40)]),
        {},
        [({"features": ["a", "id"]}, [1, 39, 0.5]), ({"drop": "id"}, [1, 0.5])],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_every_option_that_is_advised_works(write, name):
    text, options, remedies = CASES[name]
    path, options = write(text), {"label": "y", "header": True, **options}
    try:
        _, (message,) = warnings_of(rf.read_csv, path, **options)
    except rf.DataError as error:
        message = error.problem
    assert set(re.findall(r"(\w+)=", message)) == {option for remedy, _ in remedies for option in remedy}
    for remedy, row in remedies:
        assert last_row(quietly(rf.read_csv, path, **options | remedy)) == row


@pytest.mark.parametrize("mark", ".,")
def test_a_mark_of_thousands_is_named_though_it_is_another_columns_decimal_mark(write, mark):
    path = write("share;people\n" + "0.5;950\n1.25;1.360\n2.5;23.451\n".replace(".", mark) * 4)
    _, (warning,) = warnings_of(rf.read, path)
    people = [rf.read(path, **option)[:3][:, 1].tolist() for option in advised(warning, '"people"')]
    assert people == [[950, 1360, 23451], pytest.approx([950, 1.36, 23.451])]
