"""Files as people save them give the same batches as a clean one, or an error that names the cause."""

import gzip

import pytest

import rowfeed as rf
from rowfeed.formats.lines import row_index, scan
from tests.tables import lines, plain, quietly

HEADER = "size,city,price"
ROWS = [(f"{1000 + 37 * n}.5", ["Oslo", "Bergen", "Tromsø"][n % 3], f"{n * 7 % 11}.25") for n in range(30)]
CLEAN = lines(HEADER, ROWS)
BODY = CLEAN.partition("\n")[2]


def each_line(change):
    return "".join(f"{change(line)}\n" for line in CLEAN.splitlines())


SAME = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 7).replace("25\n", "25\r", 5),
    "no last line end": CLEAN.rstrip(),
    "bom": "\ufeff" + CLEAN,
    "end-of-file mark": CLEAN + "\x1a",
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": each_line(lambda line: "".join(f"{cell:>12}" for cell in line.split(","))),
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "quoted tabs": each_line(lambda line: "\t".join(f'"{cell}"' for cell in line.split(","))),
    "space before quotes": each_line(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "blank rows": "\n \n" + CLEAN.replace("\n", "\n\n", 4) + "\n\n",
    "separator rows": CLEAN.replace("\n", '\n,,\n"","",""\n', 3) + ",,\n",
    "trailing separators": each_line(lambda line: f"{line},,"),
    "trailing separator in rows": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": f"{HEADER},\n{BODY}",
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": f"Sales, by city\nExported today\n\n{CLEAN}",
    "padded title": f"Sales,,\n,,\n{CLEAN}",
    "full-width digits": CLEAN.translate({ord(mark): ord(mark) + 0xFEE0 for mark in "0123456789."}),
    "comments": f"# made by a script, on a Friday, at noon\n# v2\n{CLEAN}",
    "header as a comment": f"# {CLEAN}",
    "aligned header as a comment": "# " + CLEAN.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lines(HEADER, [[f'"{cell.replace(".", ",")}"' for cell in row] for row in ROWS]),
    "thousands": lines(HEADER, [(f'"{float(size):,}"', *rest) for size, *rest in ROWS]),
    "german thousands": lines(
        HEADER, [(f"{s[0]}.{s[1:4]},5", c, p.replace(".", ",")) for s, c, p in ROWS], ";"
    ),
    "french thousands": lines(
        HEADER, [(f"{s[0]}\u202f{s[1:4]},5", c, p.replace(".", ",")) for s, c, p in ROWS], ";"
    ),
    "padded and shouted names": f" SIZE ,City, Price\n{BODY}",
}


@pytest.fixture
def clean(write):
    return plain(rf.read_csv(write(CLEAN, "clean.csv"), label="price")[:])


@pytest.mark.parametrize("label", ["price", -1])
@pytest.mark.parametrize("form", SAME)
def test_reads_as_the_clean_file(write, clean, form, label):
    assert plain(quietly(rf.read_csv, write(SAME[form]), label=label)[:]) == clean


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"Home,Home,Sale\n{CLEAN}", {}),
        (BODY, {"names": HEADER.split(",")}),
        (f"a,b,c\n{BODY}", {"names": HEADER.split(",")}),
        (CLEAN.replace(",", "::"), {"sep": "::"}),
        (CLEAN.replace(",", "，"), {"sep": "，"}),
        (CLEAN.replace(",", "  "), {"sep": r"\s+"}),
        (f'1,2,3\n"open\n{CLEAN}', {"skip_rows": 2}),
        (CLEAN.replace("Oslo", "'Oslo'"), {"quote": "'"}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (gzip.compress(CLEAN.encode()), {}),
    ],
)
def test_options_say_what_cannot_be_found(write, clean, text, options):
    assert plain(quietly(rf.read_csv, write(text), label="price", **options)[:]) == clean


def test_files_may_differ_in_column_order_and_dialect(write, clean):
    write(lines(HEADER, ROWS[:10]), "parts/0.csv")
    write(lines("Price,size,city", [(p, s, c) for s, c, p in ROWS[10:20]], ";"), "parts/1.csv")
    write(HEADER, "parts/2.csv")
    write("", "parts/3.csv")
    last = write(lines("", ROWS[20:]), "parts/4.csv")
    with pytest.warns(rf.DataWarning, match="1 empty file"):
        data = rf.read_csv(last.parent, label="price")
    assert plain(data[:]) == clean
    assert data.records([10]) == [dict(zip(HEADER.split(","), ROWS[10], strict=True))]


@pytest.mark.parametrize("header", ["n,half", ""])
def test_many_small_files_share_a_few_cache_entries(write, cache_folder, monkeypatch, header):
    monkeypatch.setattr(scan, "_FILES_AN_ENTRY", 8)
    for number in range(20):
        rows = [(n, "x" if n == 43 else n / 2) for n in range(3 * number, 3 * number + 3)]
        folder = write(
            "\ufeff" * (number == 5) + lines(header, rows).rstrip(), f"parts/{number:02}.csv"
        ).parent
    data = quietly(rf.read_csv, folder, on_error="skip")
    assert data[:].tolist() == [[n, n / 2] for n in range(60) if n != 43]
    assert [(row.path, row.line) for row in data.bad_rows] == [(str(folder / "14.csv"), 2 + bool(header))]
    assert len(list(cache_folder.rglob("row-starts"))) == 3


@pytest.mark.parametrize(
    ("text", "sep"),
    [
        ("a;kind;y\n" + "1,5;k;n\n2,5;j;y\n" * 40, ";"),
        ("a,note,y\n" + "1,xx,class 0\n2,xx,class 1\n" * 40, ","),
        ("1,5;2,5\n3,5;4,5\n", ";"),
        ("1,5 2,5\n3,5 4,5\n", " "),
        ("1,a|b,2\n3,c|d,4\n", ","),
        ('a b\n1 "x, y"\n2 "x, z"\n', " "),
    ],
)
def test_the_separator_is_found_among_others(write, text, sep):
    assert quietly(rf.read_csv, write(text)).source.report.description["sep"] == sep


def test_files_with_other_columns_are_refused(write):
    paths = [write(CLEAN, "a.csv"), write(CLEAN.replace("city", "town"), "b.csv")]
    with pytest.raises(rf.DataError, match=r'b\.csv.*lacks "city" and adds "town"'):
        rf.read_csv(paths)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2\n3,4\n", ["0", "1"], 2),
        ("0,1,2\n5,6,7\n", ["0", "1", "2"], 1),
        (",0,1\n0,6,7\n1,8,9\n", ["Unnamed: 0", "0", "1"], 2),
        ("NA,2\n3,4\n", ["0", "1"], 2),
        ("a,2\nb,4\na,5\n", ["0", "1"], 3),
        ("x\n1\n2\n", ["x"], 2),
        ("#,a\n1,2\n3,5\n", ["#", "a"], 2),
        ("#ff0000,2\n#00ff00,3\n#ff0000,5\n", ["0", "1"], 3),
        ("#a,2\n#b,3\nc,5\n", ["0", "1"], 3),
        ("a,a,b\n1,2,3\n", ["a", "a.1", "b"], 1),
    ],
)
def test_the_header_is_found(write, text, names, rows):
    data = quietly(rf.read_csv, write(text))
    assert (list(data.records([0])[0]), len(data)) == (names, rows)


def test_a_file_of_text_has_a_header_where_it_holds_a_named_column(write):
    path = write("colour,kind\n" + "red,a\nblue,b\n" * 5)
    assert len(rf.read_csv(path, label="kind")) == 10
    with pytest.raises(rf.DataError, match="header=True or header=False"):
        rf.read_csv(path, label=-1)


def test_a_first_row_with_a_stray_word_is_not_lost_in_silence(write):
    with pytest.warns(rf.DataWarning, match="header=False"):
        rf.read_csv(write("about 1,2.5,3\n4,5.5,6\n7,8.5,9\n"))


def test_years_above_numbers_are_not_taken_for_data_in_silence(write):
    with pytest.raises(rf.DataError, match="header=True"):
        rf.read_csv(write("land,2019,2020\nNO,1.5,2.5\nSE,3.5,4.5\n"))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (CLEAN + "1,Oslo\n", 32, "expected 3 fields, found 2.\nPass ragged=True"),
        (CLEAN + "1,Oslo,2,3\n", 32, "expected 3 fields, found 4"),
        (CLEAN + '1,"Oslo,2\n3,Oslo,4\n', 32, "never closed"),
        (CLEAN + '1,"Os"lo,2\n', 32, "text after its closing quote"),
        (CLEAN + CLEAN, 32, "repeats the header"),
        (CLEAN + ",Total,1\n", 32, "totals row"),
        (CLEAN + f"{sum(float(r[0]) for r in ROWS)},,{sum(float(r[2]) for r in ROWS)}\n", 32, "totals row"),
        (f"{HEADER}\nm2,,NOK\n{BODY}", 2, 'expected a number, found "m2"'),
        (CLEAN + "inf,Oslo,1\n", 32, "infinite"),
        (CLEAN + "1e39,Oslo,1\n", 32, "too large for float32"),
        (CLEAN + "1,Oslo,\n", 32, "the label is missing"),
        (CLEAN.encode("cp1252"), 4, "encoding="),
        (CLEAN.encode("utf-16"), 1, "encoding="),
        (CLEAN.encode("utf-16-le").replace(b"\xf8", b"o"), 1, "encoding="),
        ("size;price\n" + "1,234;5\n2,345;6\n" * 9, 2, "thousands=.* if it is 1234, decimal="),
        ("size,price\n" + "$12,5\n€13,6\n" * 9, 2, "Not all of the column's numbers are in"),
    ],
)
def test_errors_name_the_line_and_the_cause(write, text, line, message):
    with pytest.raises(rf.DataError, match=message) as error:
        rf.read_csv(path := write(text), label="price")
    assert (error.value.path, error.value.line) == (str(path), line)


@pytest.mark.parametrize("text", ["", "\n\n", f"{HEADER}\n"])
def test_a_file_without_rows_is_refused(write, text):
    with pytest.raises(rf.DataError, match=r"empty|no rows"):
        rf.read_csv(write(text))


def test_bad_bytes_deep_in_a_file_name_their_line(write, monkeypatch):
    monkeypatch.setattr(scan, "CHUNK_BYTES", 10_000)
    with pytest.raises(rf.DataError, match="encoding=") as error:
        rf.read_csv(write(b"a,b\r\n" + b"1,2\r\n" * 30_000 + b"3,\xe9\r\n"), on_error="skip")
    assert error.value.line == 30_002


def test_skipped_rows_are_listed_and_leave_no_trace(write, clean):
    path = write(f"{HEADER}\nm2,,NOK\n{BODY}9,Molde\n9,Molde,\n,Total,5\n")
    with pytest.warns(rf.DataWarning, match="Skipped 4 bad rows of 34"):
        data = rf.read_csv(path, label="price", on_error="skip", max_bad_fraction=0.2)
    assert plain(data[:]) == clean
    assert [(row.line, row.column) for row in data.bad_rows] == [
        (2, "size"),
        (33, None),
        (34, "price"),
        (35, None),
    ]
    with pytest.raises(rf.DataError, match=r"4 of 34 rows are bad.*max_bad_fraction=0\.05"):
        rf.read_csv(path, label="price", on_error="skip")


@pytest.mark.parametrize(("marks", "size"), [({"thousands": ","}, 1125), ({"decimal": ","}, 1.125)])
def test_either_mark_settles_an_ambiguous_number(write, marks, size):
    assert rf.read_csv(write("size;price\n1,125;5\n2,250;6\n"), **marks)[0].tolist() == [size, 5]


def test_short_rows_can_have_missing_cells(write):
    data = rf.read_csv(write("y,a,b\n1.5,2,3\n2.5,4\n3.5\n"), label="y", ragged=True, missing="zero")
    assert data[:][0].tolist() == [[2, 3], [4, 0], [0, 0]]


@pytest.mark.parametrize("first", ['"Hello" she said', '"Hello', 'a 5" nail'])
def test_a_tsv_with_plain_quotes_loses_no_rows(write, first):
    texts = [first, "plain", 'said he"', "more"]
    data = quietly(rf.read_csv, write(lines("n,text", enumerate(texts), "\t")), features=["n"])
    assert [record["text"] for record in data.records(range(len(data)))] == texts


def test_a_late_plain_quote_in_a_tsv_is_never_skipped(write):
    path = write(lines("n,text", enumerate(["plain"] * 9000 + ['"open', "between", 'shut"']), "\t"))
    with pytest.raises(rf.DataError, match="quote=None") as error:
        rf.read_csv(path, on_error="skip")
    assert error.value.line == 9002
    assert len(rf.read_csv(path, quote=None)) == 9003


@pytest.mark.parametrize("rows_before", [0, 40_000])
def test_a_row_past_the_limit_is_refused(write, rows_before):
    path = write("a,b\n" + "1,2\n" * rows_before + "3," + "4" * 600_000 + "\n")
    with pytest.raises(rf.DataError, match="max_row_bytes=") as error:
        rf.read_csv(path, max_row_bytes=100_000)
    assert error.value.line == rows_before + 2


def test_the_index_has_three_bytes_a_row_and_reaches_past_its_bits(write, cache_folder):
    padding = "x" * 4000
    count = (2 << row_index._BITS) // len(padding) + 99
    data = rf.read_csv(write(lines("n,pad", ((n, padding) for n in range(count)))), features=["n"])
    assert data[:][:, 0].tolist() == list(range(count))
    assert sum(path.stat().st_size for path in cache_folder.rglob("*") if path.is_file()) < 4 * count


def test_a_file_is_scanned_once_until_it_changes(write, monkeypatch):
    scans, run = [], scan._Scan.run
    monkeypatch.setattr(scan._Scan, "run", lambda *args: scans.append(run(*args)))
    data = rf.read_csv(write(CLEAN), label="price")
    assert rf.read_csv(data.source.name, label="price", standardize=True).fingerprint == data.fingerprint
    assert len(scans) == 1
    assert len(rf.read_csv(write(CLEAN + "1,Oslo,2\n"), label="price")) == 31
    with pytest.raises(rf.DataError, match="changed since it was opened"):
        data[0]
