import pandas
import pytest
import torch
from PIL import Image
from pyarrow import parquet
from torch import nn
from torch.utils.data import BatchSampler, DataLoader, RandomSampler

import rowfeed as rf
from rowfeed.train.output import predictions
from tests.sources import numbered
from tests.training import read_rows, write_shop

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A trained classifier, its data, and a second file with the same columns."""
    folder = tmp_path_factory.mktemp("shop")
    data = rf.read_csv(write_shop(folder / "a.csv"), label="sold", drop=["id", "price"], standardize=True)
    torch.manual_seed(0)
    model = rf.models.default(data)
    rf.fit(model, data, epochs=15, learning_rate=0.01, verbose=False)
    return model, data, write_shop(folder / "b.csv", 60, seed=1)


def test_a_frame_is_read_as_the_training_data_was(shop):
    model, data, path = shop
    rows, frame = rf.read_csv(path, like=data), pandas.read_csv(path)
    assert torch.equal(rf.predict(model, frame), rf.predict(model, rows))
    assert rf.evaluate(model, frame) == rf.evaluate(model, rows)
    with pytest.raises(TypeError, match=r"rf\.from_frame"):
        rf.fit(model, frame)


@pytest.mark.parametrize("name", ["run", "run.2", "model.safetensors", "model.pt"])
def test_a_saved_model_loads_with_its_schema(shop, tmp_path, name):
    model, data, _ = shop
    rf.save(model, tmp_path / name)
    again, schema = rf.load(tmp_path / name)
    assert schema == data.schema and torch.equal(rf.predict(again, data), rf.predict(model, data))


def test_a_tensor_of_outputs_comes_in_file_order_from_any_loader():
    data = numbered(700, augment=True)
    expected = torch.arange(700.0)[:, None] + torch.arange(3)
    for given in (data, rf.Loader(data, 64, shuffle=True, drop_last=True), DataLoader(data, 50)):
        assert torch.equal(rf.predict(nn.Identity(), given), expected)
    assert torch.equal(rf.predict(nn.Identity(), numbered(700, classes=0)), expected)
    assert torch.equal(rf.predict(nn.Identity(), expected), expected)
    with pytest.raises(ValueError, match="shuffles"):
        rf.predict(nn.Identity(), DataLoader(data, shuffle=True))
    for sampler, fault in (
        (BatchSampler(RandomSampler(data), 8, drop_last=False), "shuffles"),
        (BatchSampler(range(700), 8, drop_last=True), "gives 696 rows"),
        (rf.BatchSampler(data, 8), "training order"),
    ):
        with pytest.raises(ValueError, match=fault):
            rf.predict(nn.Identity(), DataLoader(data, batch_sampler=sampler))


def test_a_file_has_kept_columns_labels_as_written_and_probabilities(shop, tmp_path):
    model, data, other = shop
    test = rf.read_csv(other, like=data)
    rows = read_rows(rf.predict(model, test, out=tmp_path / "p.csv", keep=["id", "size"], probabilities=True))
    assert list(rows[0]) == ["id", "size", "sold", "probability_no", "probability_yes"]
    given = read_rows(other)
    assert [(row["id"], row["size"]) for row in rows] == [(row["id"], row["size"]) for row in given]
    assert sum(row["sold"] == truth["sold"] for row, truth in zip(rows, given, strict=True)) > 54
    chances = torch.tensor([float(row["probability_yes"]) for row in rows])
    assert torch.equal(chances, rf.predict(model, test, probabilities=True)[:, 1])
    table = parquet.read_table(rf.predict(model, test, out=tmp_path / "p.parquet", keep="id"))
    assert table.to_pylist() == [{"id": row["id"], "sold": row["sold"]} for row in rows]


def test_dicts_a_stream_and_a_file_without_labels_predict_alike(shop, write):
    model, data, other = shop
    expected = rf.predict(model, rf.read_csv(other, like=data))
    records = [{"colour": row["colour"], "size": float(row["size"])} for row in read_rows(other)]
    bare = write("colour,size\n" + "".join(f"{row['colour']},{row['size']}\n" for row in records))
    for given in (records, rf.read_csv(bare, like=data), rf.read_csv(other, like=data, streaming=True)):
        torch.testing.assert_close(rf.predict(model, given), expected)
        written = read_rows(rf.predict(model, given, out=bare.with_name("p.csv")))
        assert [row["sold"] for row in written] == [("no", "yes")[best] for best in expected.argmax(1)]


@pytest.mark.parametrize("call", [rf.fit, rf.evaluate, rf.predict])
def test_data_read_without_like_is_refused(shop, call):
    model, _, other = shop
    with pytest.raises(rf.DataError, match=r'mean and deviation of "size".*like='):
        call(model, rf.read_csv(other, label="sold", drop=["id", "price"], standardize=True))


def test_validation_data_read_without_like_is_refused(shop):
    _, data, other = shop
    val = rf.read_csv(other, label="sold", drop=["id", "price"])
    with pytest.raises(rf.DataError, match=r"validation data.*like="):
        rf.fit(rf.models.default(data), rf.Loader(data), DataLoader(val))


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_skipped_rows_are_blank_wherever_they_fall(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(predictions, "ROWS_AT_ONCE", 4)
    skipped = [0, 1, 6, 7, 11, 19]
    out = rf.predict(
        nn.Identity(), numbered(20, classes=0, width=1, skipped=skipped), out=tmp_path / f"p{suffix}"
    )
    if suffix == ".csv":
        values = [float(row["prediction"]) if row["prediction"] else None for row in read_rows(out)]
    else:
        values = parquet.read_table(out)["prediction"].to_pylist()
    assert values == [None if row in skipped else row for row in range(20)]


def test_a_bad_row_keeps_its_id(shop, write):
    model, data, _ = shop
    path = write("id,size,colour\nA,30,red\nB,huge,red\nC,70,red\n")
    test = rf.read_csv(path, like=data, on_error="skip", max_bad_fraction=0.5)
    rows = read_rows(rf.predict(model, test, out=path.with_name("p.csv"), keep=["id"]))
    assert [tuple(row.values()) for row in rows] == [("A", "no"), ("B", ""), ("C", "yes")]


def test_a_subset_keeps_its_own_order(tmp_path):
    part = numbered(20, classes=0, width=1, skipped=[2]).subset([5, 0, 5])
    rows = read_rows(rf.predict(nn.Identity(), part, out=tmp_path / "p.csv", keep=["x0"]))
    assert [tuple(row.values()) for row in rows] == [("6", "6"), ("0", "0"), ("6", "6")]


def test_formulas_stay_text_and_numbers_stay_numbers(shop, tmp_path):
    notes = [
        "=1+1",
        "+cmd",
        "-2+3",
        "@SUM(A1)",
        "\tx",
        " =A1",
        "-5",
        "+1.5e3",
        "-1,5",
        "a=b",
        'say "hi"\nthere',
    ]
    records = [{"size": 50, "colour": "red", "=note": note} for note in notes]
    out = rf.predict(shop[0], records, out=tmp_path / "p.csv", keep=["=note"])
    assert [row["'=note"] for row in read_rows(out)] == [f"'{note}" for note in notes[:6]] + notes[6:]
    rf.predict(shop[0], records, out=out, keep=["=note"], escape_formulas=False)
    assert [row["=note"] for row in read_rows(out)] == notes


def test_a_kept_column_that_starts_with_nulls_gets_its_type(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(predictions, "ROWS_AT_ONCE", 2)
    notes = [None, None, 1, 2, 2.5]
    records = [{"size": 50, "colour": "red", "note": note} for note in notes]
    out = rf.predict(shop[0], records, out=tmp_path / "p.parquet", keep=["note"])
    assert parquet.read_table(out)["note"].to_pylist() == notes
    assert [path.name for path in tmp_path.iterdir()] == ["p.parquet"]


def test_several_labels_go_under_their_own_names(write):
    path = write("x,a,b\n" + "".join(f"{x / 10},{int(x > 0)},{int(x < 0)}\n" for x in range(-20, 21) if x))
    for task, expected in [("multilabel", "a,b,probability_a,probability_b"), ("regression", "a,b")]:
        data = rf.read_csv(path, label=["a", "b"], task=task)
        model = rf.models.default(data)
        rf.fit(model, data, epochs=30, learning_rate=0.01)
        rows = read_rows(
            rf.predict(model, data, out=path.with_name("p.csv"), probabilities=task == "multilabel")
        )
        assert ",".join(rows[0]) == expected
        assert [round(float(rows[row][name])) for row in (0, -1) for name in "ab"] == [0, 1, 1, 0]


def test_numbers_as_classes_and_one_logit(write):
    path = write("x,grade\n-1.5,3\n1.5,9\n-2.5,3\n2.5,9\n")
    data = rf.read_csv(path, label="grade", task="classification")
    rows = read_rows(rf.predict(nn.Identity(), data, out=path.with_name("p.csv"), probabilities=True))
    assert [row["grade"] for row in rows] == ["3", "9", "3", "9"]
    assert float(rows[1]["probability_9"]) == pytest.approx(torch.tensor(1.5).sigmoid().item())


def test_a_failure_leaves_the_old_file(tmp_path):
    def fail_late(batch):
        if batch[0, 0] > 70_000:
            raise RuntimeError("late")
        return batch

    out = tmp_path / "p.csv"
    out.write_text("old")
    with pytest.raises(RuntimeError, match="late"):
        rf.predict(
            nn.Identity(), numbered(80_000, classes=0, width=1).map(fail_late), out=out, batch_size=4096
        )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_wrong_requests_are_explained(shop, tmp_path):
    model, data, other = shop
    test, out = rf.read_csv(other, like=data), tmp_path / "p.csv"
    for given, options, message in [
        (test, {"out": other}, "is the input"),
        (test, {"out": tmp_path / "p.xlsx"}, ".parquet"),
        (test, {"keep": ["id"]}, "out="),
        (test, {"out": out, "keep": ["sold"]}, "predictions go under"),
        (test, {"out": out, "keep": ["name"]}, '"name"'),
        (
            test.map(lambda batch: ({k: v[1:] for k, v in batch[0].items()}, batch[1][1:])),
            {"out": out},
            "60 rows",
        ),
        (rf.mix([test, test]), {"out": out, "keep": ["id"]}, "does not keep"),
    ]:
        with pytest.raises(ValueError, match=message):
            rf.predict(model, given, **options)
    assert not list(tmp_path.iterdir())


def test_a_stock_loader_that_loses_or_draws_rows_is_refused():
    stock = torch.utils.data
    data = stock.TensorDataset(torch.ones(5, 1))
    for options in ({"drop_last": True}, {"sampler": stock.WeightedRandomSampler([1] * 5, 5)}):
        with pytest.raises(ValueError, match="would not match the rows"):
            rf.predict(torch.nn.Identity(), stock.DataLoader(data, 2, **options))


@pytest.mark.parametrize(
    ("opened", "encoding"),
    [
        (lambda path: rf.read_csv(path, label="y", encoding="utf-16"), "utf-16"),
        (lambda path: rf.read_csv(path, label="y").cache(), "utf-8"),
        (lambda path: rf.read_csv(path, label="y", streaming=True), "utf-8"),
        (lambda path: rf.read_csv(path, label="y", streaming=True, encoding="utf-16"), "utf-16"),
        (lambda path: DataLoader(rf.read_csv(path, label="y"), 8), "utf-8"),
        (lambda path: rf.Loader(rf.read_csv(path, label="y")).as_dataloader(), "utf-8"),
        (lambda path: rf.mix([rf.read_csv(path, label="y")]), "utf-8"),
        (lambda path: rf.read_csv(path, text="image", pack=4), "utf-8"),
        (lambda path: rf.read_images(path, features="image", label="y"), "utf-8"),
    ],
    ids=["transcoded", "cached", "blocks", "in order", "stock", "wrapped", "mix", "packed", "images"],
)
def test_the_input_is_never_replaced_however_it_was_opened(opened, encoding, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    path = tmp_path / "rows.csv"
    path.write_text("image,x,y\n" + "".join(f"a.png,{row / 7},{row % 2}\n" for row in range(20)), encoding)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="is the input"):
        rf.predict(nn.Identity(), opened(path), out=path)
    assert path.read_bytes() == before
