"""The parser against Python's `csv` and `float`."""

import csv
import io
import struct
import unicodedata
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal, localcontext
from itertools import product

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rowfeed as rf
from rowfeed import _core
from rowfeed.formats.lines import chunks as line_chunks
from rowfeed.formats.lines import scan
from rowfeed.formats.lines.format import Syntax, limits_of
from tests.tables import plain, quietly

with_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
NO_GAPS = _core.Conventions([], [], [])


@pytest.fixture(params=["0", "1"], ids=["vector", "portable"], autouse=True)
def kernels(request, monkeypatch):
    monkeypatch.setenv("ROWFEED_PORTABLE", request.param)


def first_column(texts):
    text, splitter = np.frombuffer("\n".join(texts).encode(), np.uint8), Syntax().splitter
    starts, end, _, _ = splitter.find(text, 0, len(text), True)
    return splitter.rows(text, starts, limits_of(starts, end))


def assert_parsed_exactly(texts):
    parsed, expected = first_column(texts).numbers(0, NO_GAPS), np.array([float(text) for text in texts])
    wrong = np.flatnonzero(parsed.view(np.uint64) != expected.view(np.uint64))
    assert [texts[index] for index in wrong[:5]] == []


@pytest.mark.parametrize("style", ["%.6f", "%.18e", "%.17g", "%r", "%.3E", "%.0f", "%+.2f", "%.25f", "%.12f"])
def test_numbers_equal_pythons_to_the_bit(style):
    random = np.random.default_rng(0)
    values = random.normal(size=20_000) * 10.0 ** random.integers(-50, 37, 20_000)
    assert_parsed_exactly(
        [style % value for value in (*values.tolist(), *random.normal(size=20_000).tolist())]
    )


@pytest.mark.parametrize("decimal", ".,")
def test_short_cells_are_numbers_just_where_pythons_are(decimal):
    """Runs of like cells take the narrowest vector path, so each odd one is tried among plain neighbours."""
    random = np.random.default_rng(0)
    odd = ["".join(cell) for size in range(1, 6) for cell in product("-.07e/:", repeat=size)]
    odd += ["".join(random.choice(list("0123456789.-"), random.integers(6, 12))) for _ in range(5000)]
    plain = ["1.5", "-12345.67", "99999999", "0", "-0", "7.", ".25"]
    splitter = Syntax(decimal=decimal).splitter

    def parsed(cells):
        text = np.frombuffer("\n".join(cells).replace(".", decimal).encode(), np.uint8)
        starts, end, _, _ = splitter.find(text, 0, len(text), True)
        return splitter.rows(text, starts, limits_of(starts, end)).numbers(0, NO_GAPS)

    for number, cell in enumerate(odd):
        cells = [*plain[: number % 4], cell, *plain[number % 4 :]]
        try:
            expected = np.array(list(map(float, cells)))
        except ValueError:
            assert parsed(cells) is None, cell
        else:
            assert parsed(cells).tobytes() == expected.tobytes(), cell


def test_long_cells_are_numbers_just_where_pythons_are():
    """Among long neighbours, any cell takes the path for long numbers."""
    random, long = np.random.default_rng(0), ["-0.12345678901234567", "1.234567890123456789e-05"] * 2
    odd = ["".join(cell) for size in range(1, 5) for cell in product("-.07e", repeat=size)]
    for size in random.integers(5, 30, 3000):
        cell = random.choice([*"0123456789.-ex"], size, p=[0.094] * 10 + [0.045, 0.005, 0.005, 0.005])
        odd.append("".join(cell) + random.choice(["", "", "e-07", "E+30", "e-55", "e-56", "e,01", "e+1x"]))
    for number, cell in enumerate(odd):
        cells = [*long[: number % 4], cell, *long]
        try:
            expected = np.array(list(map(float, cells)))
        except ValueError:
            assert first_column(cells).numbers(0, NO_GAPS) is None, cell
        else:
            assert first_column(cells).numbers(0, NO_GAPS).tobytes() == expected.tobytes(), cell


def test_numbers_between_two_doubles_round_as_pythons_do():
    texts = []
    with localcontext(prec=200):
        for value in np.random.default_rng(1).lognormal(0, 20, 5000).tolist():
            middle = (Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2
            texts += [f"{middle:.17e}", f"{middle:.18e}", f"{middle:.21e}", f"{middle:e}"]
    assert_parsed_exactly(texts)


def test_odd_spellings_of_numbers():
    texts = (
        "-0 -0.0 +1.5 .5 5. -.5e1 1E5 1e-400 0e999999999999999999999 007 9007199254740993 9999999999999999"
    )
    assert_parsed_exactly([*texts.split(), "0." + "0" * 400 + "1e400", "4.9e-324", "18446744073709551616"])


@pytest.mark.long
@settings(with_files, max_examples=600)
@given(
    st.text("0123456789.eE+-", min_size=1, max_size=20)
    | st.from_regex(r"-?[0-9]{0,9}[.x]?[0-9]{9,20}([eE.][-+,0][0-9x][0-9])?", fullmatch=True)
)
def test_only_what_python_takes_for_a_number_is_one(text):
    try:
        expected = float(text)
    except ValueError:
        assert first_column(["1", text, "2", "3"]).numbers(0, NO_GAPS) is None
    else:
        assert struct.pack("d", first_column(["1", text, "2", "3"]).numbers(0, NO_GAPS)[1]) == struct.pack(
            "d", expected
        )


def test_features_are_narrowed_from_doubles(write):
    texts = ["7.038531e-26", "1.00000005960464478", "3.4028235e38", "1e-45", "16777217"]
    data = rf.read_csv(write("x\n" + "\n".join(texts)))
    assert data[:][:, 0].tolist() == [float(np.float32(float(text))) for text in texts]


@with_files
@given(
    st.datetimes(datetime(1000, 1, 1)),
    st.sampled_from(["iso", "%d/%m/%Y %I:%M:%S.%f %p", "%a %j %Y %H%M%S%f"]),
)
def test_dates_equal_pythons(moment, pattern):
    text = moment.isoformat() if pattern == "iso" else moment.strftime(pattern)
    assert _core.parse_date(text, pattern) == pytest.approx(
        moment.replace(tzinfo=UTC).timestamp() / 86400, abs=1e-9
    )


def test_a_damaged_time_is_one_just_where_pythons_is():
    good = "2024-02-29 23:59:58"
    for text in (good[:at] + mark + good[at + 1 :] for at in range(len(good)) for mark in "0135/;x"):
        try:
            expected = datetime.strptime(text, "%Y-%m-%d %H:%M:%S").replace(tzinfo=UTC).timestamp() / 86400
        except ValueError:
            expected = np.nan
        assert _core.parse_date(text, "iso") == pytest.approx(expected, abs=1e-9, nan_ok=True), text


@with_files
@given(
    st.lists(
        st.sampled_from([3, 9, 17, 25, 33, 50]).flatmap(lambda n: st.text("ab", min_size=n - 2, max_size=n)),
        min_size=1,
    )
)
def test_texts_of_any_length_are_counted_as_python_counts_them(texts):
    texts += [text[:-1] + "c" for text in texts]
    total = _core.Summary([(0, 10_000, "", "", 0, None)], NO_GAPS)
    for part in (texts, sorted(texts, key=len)[:3]):
        summary = total.blank()
        summary.add(first_column(part))
        total.merge(summary)
    facts = total.describe(0)
    assert dict(zip(facts["values"], facts["counts"], strict=True)) == Counter(
        texts + sorted(texts, key=len)[:3]
    )


@with_files
@given(
    st.lists(st.tuples(st.text('a,"\n ', max_size=4) | st.just("a"), st.just("b")), min_size=1, max_size=30),
    st.sampled_from(["\n", "\r\n"]),
    st.data(),
)
def test_a_range_that_the_core_settles_has_pythons_rows(rows, line_end, data):
    lines = []
    for row in rows:
        csv.writer(out := io.StringIO()).writerow(row)
        lines.append(out.getvalue().removesuffix("\r\n") + line_end)
    text, starts = "".join(lines).encode(), np.cumsum([0, *map(len, lines)])[:-1]
    start = data.draw(st.integers(0, len(text) - 1))
    stop = data.draw(st.integers(start + 1, len(text)))
    first, last = max(0, start - 12), min(len(text), stop + 12)
    splitter = Syntax(",", '"', lines=False, fields=2, written_fields=2, order=(0, 1)).splitter
    piece = np.array([[0, start - first, stop - first, last - first, first == 0, last == len(text)]])
    found, _, (count,) = splitter.cut(np.frombuffer(text[first:last], np.uint8).copy(), piece, "unquoted")
    assert count < 0 or (found + first).tolist() == [at for at in starts if start <= at < stop]
    assert count >= 0 or b'"' in text[first:last]


def test_every_character_comes_out_in_nfc():
    characters = [chr(code) for code in range(0x21, 0x20000) if not 0xD800 <= code < 0xE000]
    texts = [f"e{character}\u1100{character}カ{character}x" for character in characters[::3]]
    texts += [f"e{character}カ{character}x" for character in characters]
    assert first_column(texts).texts(0, NO_GAPS) == [unicodedata.normalize("NFC", text) for text in texts]


cells = st.text(st.sampled_from('ab é中,;\t|"\n\r0.'), max_size=12) | st.text("xy", min_size=60, max_size=140)


@pytest.mark.long
@with_files
@given(
    rows=st.integers(1, 4).flatmap(
        lambda width: st.lists(st.lists(cells, min_size=width, max_size=width), min_size=1, max_size=25)
    ),
    sep=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    ends_with_one=st.booleans(),
    chunk_bytes=st.integers(16, 400),
)
def test_cells_and_lines_equal_pythons(
    write, monkeypatch, rows, sep, quoting, line_end, ends_with_one, chunk_bytes
):
    monkeypatch.setattr(scan, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(line_chunks, "_OVERLAP_BYTES", 3)
    table = [[*(f"c{k}" for k in range(len(rows[0]))), "n"], *([*row, str(n)] for n, row in enumerate(rows))]
    written = []
    for row in table:
        csv.writer(out := io.StringIO(), delimiter=sep, quoting=quoting).writerow(row)
        written.append(out.getvalue().removesuffix("\r\n"))
    text = line_end.join(written) + line_end * ends_with_one
    assert list(csv.reader(io.StringIO(text, newline=""), delimiter=sep)) == table

    options = {"sep": sep, "quote": '"', "header": True, "features": ["n"], "decimal": ".", "thousands": ""}
    data = quietly(rf.read_csv, write(text), **options)
    assert data.records(range(len(data))) == [dict(zip(table[0], row, strict=True)) for row in table[1:]]
    assert data[:][:, 0].tolist() == list(range(len(rows)))

    broken = write(text + line_end * (not ends_with_one) + f"x{sep}" * 9 + "x", "broken.csv")
    line = len((line_end.join(written)).encode().splitlines()) + 1
    with pytest.raises(rf.DataError) as error:
        quietly(rf.read_csv, broken, **options)
    assert error.value.line == line
    assert (
        quietly(rf.read_csv, broken, on_error="skip", max_bad_fraction=1, **options).bad_rows[0].line == line
    )


@pytest.mark.long
@settings(with_files, max_examples=150)
@given(
    st.lists(st.sampled_from([*'1a,;\t "\n\r.#é', "\r\n", '""', "1,2\n", "\0", "sep=;\n"]), max_size=40),
    st.booleans(),
)
def test_any_text_opens_and_reads_to_its_end_or_gives_a_data_error(write, pieces, ragged):
    try:
        data = quietly(
            rf.read_csv, write("".join(pieces)), on_error="skip", max_bad_fraction=1, ragged=ragged
        )
    except rf.DataError as error:
        assert error.path
    else:
        assert len(data.records(range(len(data)))) == len(data) > 0
        assert plain(data[:]) and all(row.reason for row in data.bad_rows)


@with_files
@given(st.binary(max_size=200), st.sampled_from([",", " ", "::"]), st.booleans())
def test_the_core_stays_within_any_bytes(noise, separator, is_final):
    text = np.frombuffer(
        bytes(b',"\n :\r\xe41'[byte % 8] if byte < 200 else byte for byte in noise), np.uint8
    ).copy()
    splitter = Syntax(
        separator, '"', lines=False, fields=2, written_fields=2, ragged=True, order=(0, 1)
    ).splitter
    starts, end, _, _ = splitter.find(text, 0, len(text), is_final)
    summary = _core.Summary(
        [
            (0, 5, "", "", 0, None),
            (1, 5, "", "word", 0, None),
            (1, 5, "", "char", 0, None),
            (0, 0, "iso", "", 0, None),
            (1, 0, "dmy", "", 0, None),
        ],
        NO_GAPS,
    )
    faults = summary.add(splitter.rows(text, starts, limits_of(starts, end)))
    assert sum(count for count, _, _ in summary.describe(0)["kinds"]) == len(starts) - len(faults)


@pytest.mark.parametrize("fields", [1, 2, 7, 8, 9, 63, 64, 65, 200])
def test_rows_split_alike_wherever_their_separators_fall(fields):
    """Dense and sparse separators across the edges of vectors, among rows with a field too many or few."""
    random = np.random.default_rng(fields)
    rows = [
        ["x" * size for size in random.integers(0, random.choice([1, 3, 12, 90]), count)]
        for count in random.choice([fields, fields + 70, max(1, fields - 1)], 400, p=[0.96, 0.02, 0.02])
    ]
    lines = [(",".join(row) + random.choice(["\n", "\r\n", "\r", ""])).encode() for row in rows]
    rows = [row if len(row) == fields else [""] * fields for row in rows]
    limits = np.cumsum([len(line) for line in lines])
    syntax = Syntax(",", '"', lines=False, fields=fields, written_fields=fields, order=tuple(range(fields)))
    found = syntax.splitter.rows(np.frombuffer(b"".join(lines), np.uint8), np.append(0, limits[:-1]), limits)
    assert [list(row) for row in zip(*(found.texts(k, NO_GAPS) for k in range(fields)), strict=True)] == rows


@pytest.mark.parametrize("fields", [1, 2, 9, 40])
def test_quotes_split_alike_wherever_they_fall(fields, monkeypatch):
    """Rows as Python writes them give their cells, and damaged ones what the portable splitter finds."""
    random = np.random.default_rng(fields)
    syntax = Syntax(",", '"', lines=False, fields=fields, written_fields=fields, order=tuple(range(fields)))

    def split(line):
        text = np.frombuffer((line + '"' * 64).encode(), np.uint8)  # the next row's quotes must not count
        found = syntax.splitter.rows(text, np.array([0]), np.array([len(line)]))
        return [found.texts(k, NO_GAPS) for k in range(fields)]

    for _ in range(300):
        sizes = random.integers(0, random.choice([2, 8, 150]), fields)
        row = ["".join(random.choice([*'x,"'], size, p=[0.8, 0.1, 0.1])) for size in sizes]
        quoting, end = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), random.choice(["\n", "\r\n", ""])
        csv.writer(out := io.StringIO(), quoting=int(quoting), lineterminator=str(end)).writerow(row)
        line = out.getvalue()
        assert split(line) == [[cell] for cell in row]

        at = random.choice([random.integers(len(line)), 62, 63, 64, 65])
        damaged = line[:at] + random.choice(['"', "x", " ", "\n", ""]) + line[at + random.integers(2) :]
        with monkeypatch.context() as patch:
            patch.setenv("ROWFEED_PORTABLE", "1")
            expected = split(damaged)
        assert split(damaged) == expected, damaged
