"""The core's JSON against Python's `json`."""

import json
from itertools import compress

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from rowfeed import _core
from rowfeed.arrays import Ragged
from rowfeed.formats.arrow.leaves import RequestedColumns
from rowfeed.formats.json.columns import JsonChoices, JsonColumns
from rowfeed.formats.json.lines import JsonLines
from rowfeed.formats.json.shape import Shape
from rowfeed.formats.lines.format import Head, Syntax
from rowfeed.schema.ops.cells import native_rows, text_cells
from rowfeed.schema.values import Spelling

many = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=120)
NO_GAPS = _core.Conventions([], [], [])

KEYS = st.sampled_from(["a", "b", "é", 'q"', "", "a key that is too long to be remembered whole"])
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.integers(-99, 99)
    | st.floats()
    | st.decimals(-999, 999, places=2).map(float)
    | st.text(max_size=40)
    | st.sampled_from(["1.5", "-2e1", "\ud800", "\U0001f600", "x" * 31, "x" * 32])
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
STYLES = st.fixed_dictionaries(
    {
        "ensure_ascii": st.booleans(),
        "separators": st.sampled_from([(",", ":"), (", ", ": "), (" ,\t", " :  ")]),
    }
)


@pytest.fixture(params=["0", "1"], ids=["vector", "portable"], autouse=True)
def kernels(request, monkeypatch):
    monkeypatch.setenv("ROWFEED_PORTABLE", request.param)


def lines_of(texts):
    """In memory of just their size, so that the sanitizers see a read past the end."""
    head = Head("\n".join(texts).encode(errors="backslashreplace"), True, "")
    return JsonLines(head.buffer.copy(), *head.rows(Syntax(lines=False), 0))


def left_to_python(lines):
    return _core.json_shape(*lines, 100, 100, 1000, 32, [], False)[1].tolist()


def assert_read_as_python_reads(lines, named=()):
    shape = Shape.of_objects([line.value for line in lines.parsed() if not line.problem])
    assert lines.shape() == shape
    assert [leaf for leaf, _ in lines.shape().leaves()] == [leaf for leaf, _ in shape.leaves()]
    if not shape.fields:
        return
    columns = JsonColumns(shape, JsonChoices(RequestedColumns(named)))
    usable = [at for at, name in enumerate(columns.names) if not columns.types[name].unusable]
    for wanted in (range(len(columns.names)), usable, usable[:1]):
        assert_same_cells(lines, columns, wanted)


def assert_same_cells(lines, columns, wanted):
    leaves = columns.wanted(wanted)
    found = lines.native_rows(leaves, len(columns.names))
    spelled = lines.spelled(leaves, list(range(len(lines.starts))))
    faults = _core.Summary([], NO_GAPS).add(found)
    assert [(row, text) for row, _, _, text in faults] == [(n, p) for n, (_, p) in enumerate(spelled) if p]
    places = [at + k for at, (leaf, *_) in leaves.items() for k in range(leaf.size)]
    good = np.array([not problem for _, problem in spelled])
    for place, cells in zip(places, zip(*(cells for cells, _ in spelled), strict=True), strict=True):
        expected = as_rows(list(compress(cells, good)))
        assert list(compress(found.texts(place, NO_GAPS), good)) == expected.texts(0, NO_GAPS)
        ours, theirs = found.numbers(place, NO_GAPS), expected.numbers(0, NO_GAPS)
        assert ours is theirs is None or np.array_equal(ours[good], theirs, equal_nan=True)


def as_rows(cells):
    return native_rows(
        [text_cells(Ragged.of_bytes([cell.encode() for cell in cells]))], len(cells), Spelling()
    )


@pytest.mark.long
@many
@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=4), min_size=1, max_size=5), STYLES)
def test_any_objects_give_pythons_cells(objects, style):
    assert_read_as_python_reads(lines_of(json.dumps(one, **style) for one in objects * 2), ("a[0]", "a[2]"))


NUMBERS = st.none() | st.integers(-5, 5) | st.floats(allow_infinity=False)


@pytest.mark.long
@many
@given(st.lists(st.tuples(NUMBERS, st.text(), st.lists(NUMBERS, min_size=4, max_size=4)), min_size=1), STYLES)
def test_the_core_reads_usual_lines_by_itself(rows, style):
    objects = [{"n": n, "o": {"t": text, "e": [four[:2], four[2:]]}} for n, text, four in rows]
    lines = lines_of(json.dumps(one, **style) for one in objects)
    assert left_to_python(lines) == []
    assert_read_as_python_reads(lines)


@many
@given(
    st.from_regex(r"-?[0-9]{0,20}\.?[0-9]{0,20}([eE][-+]?[0-9]{0,3})?", fullmatch=True)
    | st.text("-+.e01", max_size=6)
)
@example("-0")
@example("1.50")
@example("100.0")
@example("0.000120")
@example("1" * 31)
@example("1" * 32 + ".5")
def test_a_number_is_valid_and_spelled_as_for_python(number):
    assert_read_as_python_reads(lines_of(['{"a":1}', f'{{"a":{number}}}', f'{{"a":{number}}}']))


@pytest.mark.long
def test_a_damaged_line_is_refused_just_where_python_refuses_it():
    good = '{"a": -10.5e+3, "b":{"c":[1,0.25],"d":"x\\u00e9\\ud83d\\ude00\\n"},'
    good += '"e":[true,false,null,NaN,{"f":{}},[]]}'
    marks = [*'"\\,:{}[] \t\x01\x7f0.-eu', "é", "", '"a":1,']
    damaged = [
        good[:at] + mark + good[at + gone :]
        for at in range(len(good) + 1)
        for mark in marks
        for gone in (0, 1)
    ]
    damaged += [good[:at] for at in range(1, len(good))]
    # Each comes after a good line, whose keys are then expected.
    lines = lines_of(line for other in damaged for line in (good, other))
    bad = {n for n, line in enumerate(lines.parsed()) if line.problem}
    assert 0 < len(bad) < len(damaged)
    assert bad <= set(left_to_python(lines))
    columns = JsonColumns(lines_of([good]).shape(), JsonChoices())
    for wanted in ([], [0], [0, 1, 2, 3]):
        assert_same_cells(lines, columns, wanted)


@many
@given(
    st.lists(st.sampled_from([*'{}[]":,\\ 1-.eutnN\n\r', '{"a":', "\\ud800", "\ufeff", "null"]), max_size=40)
)
def test_the_core_stays_within_any_text(pieces):
    assert_read_as_python_reads(lines_of(['{"a":[1,2]}', "".join(pieces)]))
