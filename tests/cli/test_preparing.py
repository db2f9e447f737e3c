"""Joins, derived columns, conditions, sequences, several texts and windows, from the command line."""

import json
from collections import Counter

import pytest

import rowfeed as rf
from rowfeed.cli import flag_values
from tests.command_line import run
from tests.train.series import day, write_sales
from tests.training import read_rows

ROWS = range(400)
KEPT = [n for n in ROWS if n % 5]
WINDOWS = ("--label", "sales", "--features", "shop,promo", "--past", 14, "--future", 3)
WINDOWS += ("--series", "shop", "--time", "day")


def is_clicked(n):
    return n % 12 < 4


@pytest.fixture
def clicks(write):
    """The file and its flags. Only the joined table tells what is clicked, and it lacks the last item."""
    events = [
        {"id": n, "item": f"i{n % 12}", "seen": [f"i{k}" for k in range(n % 7)], "views": n % 5}
        | {"clicked": "yes" if is_clicked(n) else "no"}
        for n in ROWS
    ]
    items = write("code,kind\n" + "".join(f"i{k},{'ab'[is_clicked(k)]}\n" for k in range(11)), "items.csv")
    flags = ("--label", "clicked", "--drop", "id", "--join", f"item:code={items},prefix=item_")
    flags += (
        "--derive",
        "rate = coalesce(1 / views, 0)",
        "--derive",
        "many=views >= 3",
        "--where",
        "views > 0",
    )
    flags += ("--sequences", "seen=item", "--max-length", "seen=4")
    return write("".join(json.dumps(event) + "\n" for event in events), "events.jsonl"), *flags


@pytest.mark.parametrize(
    ("convert", "given", "value"),
    [
        (flag_values.conditions, ["a = 1 or b", "c"], "(a = 1 or b) and (c)"),
        (flag_values.expressions, ["a = b in (1, 2)", "c=d<=2"], {"a": "b in (1, 2)", "c": "d<=2"}),
        (flag_values.expressions, ['{"a=b": "1"}'], {"a=b": "1"}),
        (flag_values.expressions, ["rate (%)=a / b"], {"rate (%)": "a / b"}),
        (flag_values.sequences, ["a,b"], ["a", "b"]),
        (flag_values.sequences, ["a=item", "b"], {"a": "item", "b": None}),
        (flag_values.texts, ["question, in full"], "question, in full"),
        (flag_values.texts, ["a", "b"], ["a", "b"]),
        (flag_values.texts, ["title=a,body"], {"title": "a", "body": "body"}),
        (flag_values.lengths, ["5", "7"], 7),
        (flag_values.lengths, ["a=5,b=6", "c=7"], {"a": 5, "b": 6, "c": 7}),
    ],
)
def test_the_value_of_a_flag(convert, given, value):
    assert convert(given) == value


@pytest.mark.parametrize(
    ("given", "parts"),
    [
        ("id=lake/day=1/a,b.csv", ("lake/day=1/a,b.csv", ["id"], ["id"], "", {})),
        ("shop:id,day=w.csv,prefix=w_", ("w.csv", ["shop", "day"], ["id", "day"], "w_", {})),
        ('{"source": "w.csv", "on": "a:b", "sep": ";"}', ("w.csv", ["a:b"], ["a:b"], "", {"sep": ";"})),
    ],
)
def test_the_spellings_of_a_join(given, parts):
    (join,) = flag_values.joins([given])
    assert (join.source, join.on, join.right_on, join.prefix, join.options) == parts


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--derive", "a / b"), "write NAME=EXPRESSION"),
        (("--derive", "a >= 3"), "write NAME=EXPRESSION"),
        (("--derive", "c=a", "--derive", "c=b"), "derived twice"),
        (("--join", "items.csv"), "write KEY=PATH"),
        (("--join", '{"on": "a"}'), 'needs "source" and "on"'),
        (("--max-length", "5,a=3"), "one whole number, or COLUMN=N"),
        (("--pad-to", "long"), "one whole number, or COLUMN=N"),
        (("--where", "c > 1"), "On the command line: --where"),
        (("--past", 3), "need both --past and --future"),
        (("--past", 1, "--future", 1, "--streaming"), "cannot go with --streaming"),
        (("--past", 1, "--future", 1, "--time-step", 2), "On the command line: --time-step, --time"),
    ],
)
@pytest.mark.parametrize("command", ["inspect", "train"])
def test_a_mistake_is_explained(write, command, flags, message):
    code, _, err = run(command, write("a,b,y\n" + "1,2,0.5\n3,4,1.5\n" * 3), "--label", "y", *flags)
    assert code
    assert message in " ".join(err.split())


def test_inspect_shows_what_was_prepared_and_a_call_that_repeats_it(clicks):
    report = run("inspect", *clicks, "--json").json
    columns = {column["name"]: column for column in report["columns"]}
    assert report["where"] == {"condition": "views > 0", "kept": len(KEPT), "of": len(ROWS)}
    (join,) = report["joins"]
    assert (join["on"], join["unmatched"]) == (["item"], sum(n % 12 == 11 for n in KEPT))
    assert columns["item_kind"]["joined"] == join["table"]
    assert (columns["rate"]["derived"], columns["rate"]["min"]) == ("coalesce(1 / views, 0)", 0.25)
    assert [columns["seen"][fact] for fact in ("role", "min", "max", "shares")] == ["sequence", 0, 4, "item"]
    counts = Counter("yes" if is_clicked(n) else "no" for n in KEPT)
    assert {entry["label"]: entry["rows"] for entry in report["classes"]} == counts
    with pytest.warns(rf.DataWarning, match="found no match"):
        data = eval(report["call"])
    assert (len(data), data.schema.sequences[0].max_length) == (len(KEPT), 4)
    assert "item_kind" in data.schema.categorical
    for more, kept in (((), "320 of 400 rows"), (("--streaming",), "rows")):
        text = run("inspect", *clicks, *more).out
        assert f"Keeping {kept} where views > 0" in text
        assert 'Derived "many" = views >= 3' in text
        assert "Joined from" in text


@pytest.mark.parametrize("text", ["a,b", "title=a,body=b"])
def test_inspect_measures_each_text(write, text):
    path = write("a,b,y\n" + "one two,three,0\nfour five,six,1\n" * 5)
    first, second, _ = run("inspect", path, "--label", "y", "--text", text, "--json").json["columns"]
    assert (first["max"], second["max"]) == (2, 1)
    assert second.get("pair", second.get("key")) == (["a", "b"] if text == "a,b" else "body")
    assert run("train", path, "--label", "y", "--text", text, "--epochs", 1).code == 0


@pytest.mark.parametrize("name", ["a,b", "k=v"])
def test_a_comma_or_an_equals_sign_may_be_part_of_a_texts_name(write, name):
    path = write(f'"{name}",y\n' + "one two,0\nthree four,1\n" * 5)
    assert run("inspect", path, "--text", name, "--json").json["columns"][0]["role"] == "text"
    assert 'there is no column "c", ' in run("inspect", path, "--text", "c,d").err


def test_raw_rows_are_inspected_and_profiled_but_not_trained_on(clicks):
    columns = run("inspect", clicks[0], "--raw", "--json").json["columns"]
    assert [column["type"] for column in columns] == ["int64", "as stored", "as stored", "int64", "as stored"]
    assert run("profile", clicks[0], "--raw", "--seconds", 0.01).code == 0
    assert "--raw rows have no label" in run("train", clicks[0], "--raw").err


@pytest.mark.long
@pytest.mark.parametrize("more", [(), ("--streaming",)])
def test_a_saved_model_needs_only_the_raw_columns(clicks, tmp_path, write, more):
    folder, out = tmp_path / "run", tmp_path / "p.csv"
    options = ("--val", clicks[0], "--batch-size", 16, "--epochs", 10, "--out", folder, "--json")
    trained = run("train", *clicks, *more, *options).json
    assert trained["val_accuracy"] == 1
    (tmp_path / "items.csv").unlink()
    figures = run("evaluate", folder, clicks[0], "--where", "views > 0", *more, "--json").json
    assert figures["loss"] == pytest.approx(trained["val_loss"], rel=1e-4)
    assert run("predict", folder, clicks[0], "--out", out, *more).code == 0
    assert len(read_rows(out)) == len(ROWS)
    new = write("item,seen,views\ni0,i1 i2,2\ni5,,4\ni6,i1,1\n", "new.csv")
    written = run(
        "predict",
        folder,
        new,
        "--out",
        out,
        "--keep",
        "rate,item_kind",
        "--where",
        "views > 1",
        *more,
        "--json",
    )
    assert written.json["rows"] == (None if more else 2)
    assert [[*row.values()] for row in read_rows(out)] == [["0.5", "b", "yes"], ["0.25", "a", "no"]]


def test_windows_are_inspected_and_profiled(tmp_path):
    path = write_sales(tmp_path / "sales.csv", 40)
    flags = (*WINDOWS, "--known", "promo", "--stride", 2, "--time-step", "1 day")
    report = run("inspect", path, *flags, "--json").json
    windows = report["windows"]
    assert (report["rows"], windows["count"], windows["series_count"]) == (120, 3 * 12, 3)
    assert (windows["past_columns"], windows["known_columns"]) == (["promo", "sales"], ["promo"])
    assert len(eval(report["call"])) == 36
    assert "36 windows over 3 series" in run("inspect", path, *flags).out
    assert "step" in run("profile", path, *flags, "--seconds", 0.01, "--json").json["stages"]


def test_a_model_of_windows_is_trained_measured_and_forecasts(tmp_path):
    path, folder, out = write_sales(tmp_path / "sales.csv", 60), tmp_path / "run", tmp_path / "p.csv"
    trained = run("train", path, *WINDOWS, "--split-at", day(50), "--epochs", 1, "--out", folder)
    assert "Training on 102 windows in batches of 16, validating on 24 windows" in trained.out
    assert (
        run("evaluate", folder, path, *WINDOWS, "--json").json == run("evaluate", folder, path, "--json").json
    )
    assert "past=: 14 against 9" in run("evaluate", folder, path, "--past", 9).err
    assert run("predict", folder, path, "--out", out, "--stride", 3, "--json").json["rows"] == 3 * 45
    assert [row["day"] for row in read_rows(out)] == [*map(day, range(14, 59))] * 3
    assert run("predict", folder, path, "--out", out, "--forecast", "--json").json["rows"] == 9
    assert [row["day"] for row in read_rows(out)] == [day(60), day(61), day(62)] * 3


def test_a_file_that_ends_in_blank_labels_is_evaluated_and_forecast_only_when_asked(tmp_path):
    path, folder, out = write_sales(tmp_path / "sales.csv", 40), tmp_path / "run", tmp_path / "p.csv"
    assert not run("train", path, *WINDOWS, "--known", "promo", "--epochs", 1, "--out", folder).code
    planned, short = (write_sales(tmp_path / f"{days}.csv", days, blank_days=3) for days in (40, 14))
    labelled = run("evaluate", folder, planned, "--where", "sales is not null", "--json").json
    assert run("evaluate", folder, planned, "--json").json == labelled
    assert "--forecast" in run("predict", folder, short, "--out", out).err
    assert run("predict", folder, short, "--out", out, "--forecast", "--json").json["rows"] == 9


def test_a_label_alone_needs_windows(write, tmp_path):
    path = write("sales\n" + "".join(f"{n % 7}.5\n" for n in range(90)))
    for command in (("inspect", path), ("train", path, "--epochs", 1, "--out", tmp_path / "run")):
        assert "no column is left" in run(*command, "--label", "sales").err
        assert "windows" in run(*command, "--label", "sales", "--past", 5, "--future", 2).out


def test_a_sequence_is_inspected_by_its_length(write):
    path = write("prices,y\n" + "0.5 9.5,0\n0.5 7.5 8.5 9.5,1\n" * 20)
    assert "mean length 3" in " ".join(run("inspect", path, "--sequences", "prices").out.split())
