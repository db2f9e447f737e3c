"""The trivial guess, the columns that mattered, and those that give the label away."""

import warnings

import numpy as np
import pytest

import rowfeed as rf
from tests.train.recipe.tables import rentals, trained
from tests.train.series import sales_windows, write_sales

random = np.random.default_rng(0)
X, NOISE, COIN = random.normal(size=600), random.normal(size=600), random.random(600)
IS_HIGH = X + NOISE > 1


def test_the_commonest_class_is_scored_on_the_validation_rows(capsys):
    _, history, train, val = trained({"x": X, "coin": COIN, "y": IS_HIGH}, metrics=["auc"], verbose=True)
    share, truth = train.labels.mean(), val.labels
    loss = -np.log(np.where(truth, share, 1 - share)).mean()
    expected = {"loss": loss, "accuracy": 1 - truth.mean(), "auc": 0.5}
    assert history.report.baseline == pytest.approx(expected, abs=1e-3)
    printed = capsys.readouterr().out
    assert printed.endswith(f"{history.report}\n")
    assert f"{1 - truth.mean():.4f}" in printed.split("guessing the commonest class")[1]
    assert 'The columns that mattered most: "x" ' in printed


def test_the_mean_is_that_of_the_training_rows():
    _, history, train, val = trained({"x": X, "y": 3 + X + NOISE}, epochs=1)
    rmse = ((val.labels - train.labels.mean()) ** 2).mean() ** 0.5
    assert history.report.baseline["rmse"] == pytest.approx(rmse)


@pytest.mark.parametrize("y", [IS_HIGH, 1.5 * IS_HIGH], ids=["classes", "amounts"])
def test_the_guess_heeds_the_weights_of_rows(y):
    data = rf.from_frame({"x": X, "w": 1 + 9.0 * IS_HIGH, "y": y}, label="y", sample_weight="w")
    share = np.average(IS_HIGH, weights=1 + 9 * IS_HIGH)
    entropy = -share * np.log(share) - (1 - share) * np.log(1 - share)
    expected = entropy if y is IS_HIGH else 1.5**2 * share * (1 - share)
    report = rf.models.train(data, data, epochs=1, verbose=False)[1].report
    assert report.baseline["loss"] == pytest.approx(expected, rel=1e-3)


def test_a_balanced_run_is_set_beside_a_guess_that_knows_no_shares_either():
    _, history, _, val = trained({"x": X, "coin": COIN, "y": X + NOISE > 2}, balance=True)
    expected = {"loss": np.log(2), "accuracy": 1 - val.labels.mean()}
    assert history.report.baseline == pytest.approx(expected, abs=1e-3)
    assert 'mattered most: "x"' in str(history.report)


def test_a_single_class_is_always_guessed():
    with warnings.catch_warnings(action="ignore"):
        report = trained({"x": X, "y": ["same"] * 600}, epochs=1)[1].report
    assert report.baseline["accuracy"] == 1


@pytest.mark.long
def test_columns_of_a_wide_table_that_matter_only_together_are_found():
    bits = np.random.default_rng(0).integers(2, size=(3000, 100))
    columns = {f"x{k}": bit for k, bit in enumerate(bits.T)}
    report = trained(columns | {"y": bits[:, 97] ^ bits[:, 98]}, epochs=15)[1].report
    assert set(list(report.importance)[:2]) == {"x97", "x98"}
    assert list(report.importance.values())[1] > 0.3


def test_each_of_several_labels_is_guessed_by_itself():
    _, history, _, val = trained(
        {"x": X, "p": X > 1, "q": X > -1}, ["p", "q"], {"task": "multilabel"}, epochs=1
    )
    p, q = val.labels.mean(0).tolist()
    assert history.report.baseline["accuracy"] == pytest.approx((1 - p + q) / 2)


def test_a_forecast_is_set_beside_the_last_value(tmp_path):
    write_sales(tmp_path / "sales.csv", 50)
    windows = sales_windows(tmp_path / "sales.csv")
    report = rf.models.train(windows, windows, epochs=1, verbose=False)[1].report
    x, y = windows[:]
    assert report.guess == "the last value"
    assert report.baseline["mae"] == pytest.approx((y - x["past"][:, -1:, -1]).abs().mean().item(), rel=1e-4)


def test_text_alone_has_a_guess_too(write):
    data = rf.read_text(write("good\ta\nfine\ta\nnice\ta\nbad\tb\n" * 40, "a.txt"), label=-1)
    report = rf.models.train(data, data, verbose=False)[1].report
    assert (report.figures["accuracy"], report.baseline["accuracy"]) == (1, 0.75)


def test_without_validation_it_says_that_the_rows_were_trained_on():
    data = rf.from_frame(rentals(300), label="count")
    assert "On 300 rows that it was trained on:" in str(
        rf.models.train(data, epochs=1, verbose=False)[1].report
    )


def test_a_model_that_is_no_better_than_the_guess_names_no_columns():
    train = rf.from_frame({"x": X, "coin": COIN, "y": X + NOISE}, label="y")
    val = rf.from_frame({"x": X, "coin": COIN, "y": NOISE - X}, like=train)
    text = str(rf.models.train(train, val, epochs=2, verbose=False)[1].report)
    assert "no better than the guess" in text
    assert "mattered" not in text


@pytest.mark.parametrize(
    ("y", "leak"),
    [
        (IS_HIGH, np.where(IS_HIGH, "closed", "open")),
        (IS_HIGH, np.where(IS_HIGH, COIN, np.nan)),
        (IS_HIGH, IS_HIGH * (1 + COIN)),
        (np.sort(IS_HIGH), np.arange(600)),
        ([f"c{k % 40}" for k in range(600)], np.arange(600) % 40 * 7 % 40),
        ([f"c{k % 200}" for k in range(600)], [f"d{k % 200}" for k in range(600)]),
        (np.exp(X + NOISE), X + NOISE + COIN / 20),
    ],
    ids=["a word", "a gap", "an amount", "the order", "another code", "small classes", "the logarithm"],
)
def test_a_column_that_gives_the_label_away_is_named(y, leak):
    with pytest.warns(rf.DataWarning, match='The column "after" gives the label away'):
        history = trained({"x": X, "after": leak, "coin": COIN, "y": y}, epochs=1)[1]
    assert history.report.leaks == ["after"]


@pytest.mark.parametrize(
    "column",
    [np.zeros(600), [f"id{k}" for k in random.permutation(600)], np.sort(IS_HIGH) + 0.4 * NOISE],
    ids=["constant", "an id", "strong"],
)
def test_an_honest_column_of_a_sorted_file_is_not(column):
    with warnings.catch_warnings(action="ignore"):
        report = trained({"x": X, "other": column, "y": np.sort(IS_HIGH)}, epochs=1)[1].report
    assert report.leaks == []


def test_real_tables(real_data):
    def leaks(name, **options):
        with warnings.catch_warnings(action="ignore"):
            data = rf.read_csv(real_data / name, **options)
            return rf.models.train(data, epochs=1, steps_per_epoch=1, verbose=False)[1].report.leaks

    assert leaks("iris/iris.csv", label=-1) == leaks("mammography/mammography.csv", label=-1) == []
    air = leaks("air-quality/AirQualityUCI.csv", label="C6H6(GT)", on_error="skip", na_values=[-200])
    assert air == ["PT08.S2(NMHC)"]  # benzene was computed from this sensor


def test_a_name_cannot_drive_the_terminal():
    report = trained({"\x1b[2J": X, "coin": COIN, "y": X + NOISE})[1].report
    assert r'"\x1b[2J"' in str(report)
