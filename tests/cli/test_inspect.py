import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import rowfeed as rf
from rowfeed.cli.report import labels, sampling
from rowfeed.cli.report.building import call_text
from rowfeed.cli.report.columns import lookalikes
from tests.command_line import run

CITIES = ["Oslo", "Oslo", "oslo", "Rome"]
KINDS = ["flat", "villa"]
HOUSES = "id;price;city;sold;kind\n" + "".join(
    f"{n};{'' if n == 7 else f'{n},5'};{CITIES[n % 4]};2024-01-{1 + n % 28:02};{KINDS[n >= 30]}\n"
    for n in range(100)
)


def report(*arguments):
    found = run("inspect", *arguments, "--json").json
    return found | {"columns": {column["name"]: column for column in found["columns"]}}


def pasted(text):
    (line,) = [line for line in text.splitlines() if line.startswith("data = ")]
    return eval(line.removeprefix("data = "), {"rf": rf})


def test_a_table_is_described(write):
    found = report(write(HOUSES), "--label", "kind")
    columns = found["columns"]
    assert (found["rows"], found["dialect"]["sep"], found["dialect"]["decimal"]) == (100, ";", ",")
    assert [c["role"] for c in columns.values()] == ["left out", "numeric", "categorical", "date", "label"]
    assert [columns["price"][figure] for figure in ("gaps", "min", "max")] == [1, 0.5, 99.5]
    assert columns["price"]["histogram"] == [9] + [10] * 9
    assert (columns["sold"]["min"], columns["sold"]["max"]) == ("2024-01-01", "2024-01-28")
    assert columns["city"]["lookalikes"] == [["Oslo", "oslo"]]
    assert found["classes"] == [{"label": "flat", "rows": 30}, {"label": "villa", "rows": 70}]
    assert found["sorted_by_label"] is True


@pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")
@pytest.mark.parametrize("width", [80, 120])
def test_the_display_fits_and_ends_with_a_call_that_works(write, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    code, out, err = run("inspect", write(HOUSES), "--label", -1, "--drop", "0", "--missing", "zero")
    *lines, call = out.splitlines()
    assert (code, err) == (0, "")
    assert max(map(len, lines)) <= width
    assert all(fact in out for fact in ("0.5 to 99.5", "30.0%", "sorted by label", '"Oslo", "oslo"'))
    assert out.count("differ only by") == 1
    schema = pasted(call).schema
    assert (schema.label, schema.numeric, schema.missing) == ("kind", ["price", "sold"], "zero")


def test_flags_that_scale_values_leave_the_figures_alone(write):
    path = write(HOUSES)
    assert report(path, "--standardize", "--one-hot")["columns"] == report(path)["columns"]


def test_whole_numbers_fill_their_bins_evenly(write):
    columns = report(write("month,flag,same\n" + "".join(f"{n},{n % 2},0.5\n" for n in range(1, 13))))[
        "columns"
    ]
    assert [column["histogram"] for column in columns.values()] == [[2] * 6, [6, 6], [12]]


def test_classes_are_counted_after_they_are_renamed(write):
    found = report(write(HOUSES), "--label", "city", "--label-map", "oslo=Oslo")
    assert found["classes"] == [{"label": "Oslo", "rows": 75}, {"label": "Rome", "rows": 25}]


@pytest.mark.parametrize("kind", ["csv", "npy"])
@pytest.mark.parametrize("scale", [1, 0.5], ids=["classes", "amounts"])
@pytest.mark.parametrize("order", ["sorted", "nearly sorted", "mixed"])
def test_the_order_of_labels_is_told(tmp_path, monkeypatch, kind, scale, order):
    monkeypatch.setattr(labels, "_RUN", 64)
    y = np.arange(900)[::-1] // (300 if scale == 1 else 1) * scale
    if order == "nearly sorted":
        y[[10, 800]] = y[[800, 10]]
    elif order == "mixed":
        np.random.default_rng(0).shuffle(y)
    if kind == "csv":
        np.savetxt(tmp_path / "x.csv", np.column_stack([y % 7, y]), "%g", ",")
    else:
        np.save(tmp_path / "x.npy", y[:, None])
        np.save(tmp_path / "y.npy", y)
    found = report(tmp_path / f"x.{kind}", "--label", -1 if kind == "csv" else tmp_path / "y.npy")
    assert found["label_order"] == order
    assert [entry["rows"] for entry in found["classes"]] == [300] * 3 * (scale == 1)


def test_a_large_table_is_sampled_for_histograms_only(write, monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ROWS", 100)
    path = write("x,y\n" + "".join(f"{n if n != 5 else -7},{int(n == 33)}\n" for n in range(5000)))
    found = report(path, "--label", "y")
    assert (found["columns"]["x"]["min"], found["columns"]["x"]["histogram"]) == (-7, [10] * 10)
    assert [entry["rows"] for entry in found["classes"]] == [4999, 1]
    assert found["label_order"] == "mixed"


def test_bad_rows_are_listed_and_then_refused(write):
    path = write("a,b\n" + "1,2\n" * 20 + "3\n" + "4,5\n" * 20 + "6,7,8\n" * 3)
    code, out, err = run("inspect", path)
    assert code == 1
    assert "4 bad rows" in out
    assert "line 22: expected 2 fields" in out
    assert "line 22" in err
    with pytest.warns(rf.DataWarning, match="4 bad rows"):
        assert len(pasted(out)) == 40
    found = report(path, "--on-error", "skip", "--max-bad-fraction", 0.5)
    assert [row["line"] for row in found["bad_rows"]] == [22, 43, 44, 45]


def test_a_file_that_cannot_open_gives_only_the_error(write):
    code, out, err = run("inspect", write(HOUSES), "--label", "colour", "--json")
    assert (code, out) == (1, "")
    assert '"colour"' in err


def test_a_number_that_stands_for_gaps_is_pointed_out(write):
    path = write("a,b\n" + "".join(f"{-999 if n % 9 == 0 else n},{n - 999}\n" for n in range(90)))
    assert [column["suspected_marker"] for column in report(path)["columns"].values()] == [-999, None]
    assert "na_values=[-999]" in run("inspect", path).out


def test_lookalikes_keep_signs_and_decimal_points_apart():
    values = ["A+", "A-", "1.5", "15", "-1", "1", "<5", ">5", "?", ".", "New York", "new-york", "U.S.", "US"]
    assert lookalikes(values) == [["New York", "new-york"], ["U.S.", "US"]]


def test_a_files_text_is_shown_as_text(write):
    path = write("[red]a\x1b[2J,b\n" + "1,[/b]\x1b]0;x\x07\n2,:smile:\n" * 6)
    code, out, _ = run("inspect", path, "--label", "b")
    assert code == 0
    assert "\x1b" not in out
    assert all(text in out for text in ("[red]a\\x1b[2J", "[/b]", ":smile:"))


def test_a_wide_table_is_cut_but_keeps_its_label(write):
    out = run("inspect", write((",".join(["1.5"] * 200) + ",cat\n") * 3), "--label", -1).out
    assert "141 more columns" in out
    assert any(line.split()[:2] == ["200", "label"] for line in out.splitlines())


def test_the_call_holds_no_credentials():
    options = {"label": "https://me:pw@host/y.npy?sig=1", "storage_options": {"secret": "s"}}
    assert call_text("read_npy", "s3://me:pw@bucket/x.npy", options, ()) == (
        'rf.read_npy("s3://bucket/x.npy", label="https://host/y.npy", storage_options=...)'
    )


def test_lines_of_text_are_labelled_only_if_they_have_tabs(write):
    found = report(write("a fine day\tgood\nrain\tbad\n" * 5, "labelled.txt"))
    assert (found["columns"]["text"]["min"], found["columns"]["text"]["max"], found["label"]) == (
        1,
        3,
        "label",
    )
    assert report(write("a fine day\nrain\n" * 5, "plain.txt"))["label"] is None


def test_parquet_and_json_lines(tmp_path, write):
    pq.write_table(pa.table({"x": [1.5, None, 4.0], "y": [0, 1, 1]}), tmp_path / "t.parquet")
    lines = write('{"x": 1.5, "y": 0}\n{"y": 1}\n{"x": 4.0, "y": 1}\n', "t.jsonl")
    for path in (tmp_path / "t.parquet", lines):
        found = report(path, "--label", "y")
        assert [found["columns"]["x"][figure] for figure in ("gaps", "min", "max")] == [1, 1.5, 4]
        assert [entry["rows"] for entry in found["classes"]] == [1, 2]


def test_a_stream_shows_its_roles(write):
    path = write(HOUSES)
    found = report(path, "--label", "kind", "--streaming")
    assert (found["rows"], found["columns"]["price"]["role"]) == (None, "numeric")
    assert '"flat", "villa"' in run("inspect", path, "--label", "kind", "--streaming").out


def test_hdf5_lists_its_arrays(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["pixels"], file["digit"] = np.arange(24, dtype=np.uint8).reshape(6, 2, 2), [0, 1] * 3
    found = report(tmp_path / "a.h5")
    assert found["arrays"] == {"digit": [6], "pixels": [6, 2, 2]}
    assert (found["columns"]["pixels"]["max"], found["label"]) == (23, None)
    assert len(pasted(run("inspect", tmp_path / "a.h5", "--label", "digit").out).labels) == 6


def test_images_show_their_sizes_and_broken_files(tmp_path):
    for number, kind in enumerate(["cat", "cat", "dog"]):
        (tmp_path / kind).mkdir(exist_ok=True)
        Image.new("RGB", (10 + number, 8)).save(tmp_path / kind / f"{number}.png")
    found = report(tmp_path)
    assert (found["columns"]["width"]["min"], found["columns"]["width"]["max"]) == (10, 12)
    assert found["classes"] == [{"label": "cat", "rows": 2}, {"label": "dog", "rows": 1}]
    (tmp_path / "dog" / "broken.png").write_bytes(b"not a picture")
    code, out, _ = run("inspect", tmp_path)
    assert (code, "1 bad row" in out) == (1, True)


def test_the_real_air_quality_file(real_data):
    found = report(real_data / "air-quality" / "AirQualityUCI.csv", "--on-error", "skip")
    assert 9345 in [row["line"] for row in found["bad_rows"]]
    assert found["columns"]["T"]["suspected_marker"] == -200
