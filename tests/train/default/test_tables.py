import json
import pickle

import numpy as np
import pytest
import torch

import rowfeed as rf

ROWS = 1500


def parts(write, row, **options):
    random = np.random.default_rng(0)
    path = write("".join(json.dumps(row(random)) + "\n" for _ in range(ROWS)), "rows.jsonl")
    return rf.read_jsonl(path, label="y", **options).split(0.8, 0.2)


def fitted(train, epochs=4, **options):
    torch.manual_seed(0)
    model = rf.models.default(train)
    rf.fit(model, train, epochs=epochs, learning_rate=0.003, verbose=False, **options)
    return model


def seen_before(random):
    history = [f"i{item}" for item in random.integers(40, size=random.integers(12))]
    item = random.choice(history) if history and random.random() < 0.5 else f"i{random.integers(40)}"
    return {"size": random.normal(), "kind": random.choice(["a", "b"]), "item": item, "history": history} | {
        "y": int(item in history)
    }


def ends_low(random):
    ids = random.integers(10, size=random.integers(6)).tolist()
    return {"x": [f"i{one}" for one in ids], "y": int(bool(ids) and ids[-1] < 5)}


def readings(random):
    values = (1000 + 50 * random.normal(size=random.integers(1, 9))).tolist()
    return {"readings": values, "y": 3 * values[-1] - np.mean(values)}


def words(random, count=4):
    return " ".join(f"w{word}" for word in random.integers(60, size=count))


def two_texts(random):
    """The same word means opposite things in the two."""
    y = int(random.random() < 0.5)
    return {"a": f"{words(random)} {'up' * y}", "b": f"{words(random)} {'up' * (1 - y)}", "y": y}


def repeated(random):
    first, y = words(random), int(random.random() < 0.5)
    return {"a": first, "b": " ".join(reversed(first.split())) if y else words(random), "y": y}


CASES = {
    "a shared vocabulary": (seen_before, {"sequences": {"history": "item"}}),
    "shared, as one-hot": (seen_before, {"sequences": {"history": "item"}, "one_hot": True}),
    "ids alone, named x": (ends_low, {"sequences": "x"}),
    "numbers": (readings, {"sequences": "readings"}),
    "standardized numbers": (readings, {"sequences": "readings", "standardize": True, "pad_to": 12}),
    "separate texts": (two_texts, {"text": {"title": "a", "body": "b"}}),
    "the sides of a pair": (two_texts, {"text": ["a", "b"]}),
    "what a pair shares": (repeated, {"text": ["a", "b"]}),
}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_the_model_learns_ignores_padding_and_is_loaded_again(case, write, tmp_path):
    row, options = CASES[case]
    train, val = parts(write, row, **options)
    model = fitted(train, checkpoint=tmp_path / "run")
    figures, outputs = rf.evaluate(model, val), rf.predict(model, val)
    assert figures.get("accuracy", figures.get("r2")) > 0.95
    loaded, _ = rf.load(tmp_path / "run")
    assert torch.equal(rf.predict(loaded, val), outputs)
    alone = rf.predict(loaded, val.records(range(40)), batch_size=1)
    torch.testing.assert_close(alone, outputs[:40], atol=1e-4, rtol=1e-4)


def test_two_unknown_ids_are_no_match(write):
    train, _ = parts(write, seen_before, sequences={"history": "item"})
    rows = [
        {"size": 0, "kind": "a", "item": item, "history": [seen]}
        for item, seen in (("new", "other"), ("i3", "i3"))
    ]
    assert rf.predict(fitted(train), rows).argmax(1).tolist() == [0, 1]


def test_sequences_stay_sequences_after_a_map(write):
    def changed(batch):
        x, y = batch
        return x | {"readings": x["readings"] * 1000}, y / 1000

    train, val = (part.map(changed) for part in parts(write, readings, sequences="readings"))
    assert rf.evaluate(fitted(train), val)["r2"] > 0.95


def test_a_pickle_that_has_no_lists_of_texts_and_sequences_still_runs(write):
    data = rf.read_csv(write("a,y\n1,0.5\n2,1.5\n"), label="y")
    model = rf.models.default(data)
    expected = rf.predict(model, data)
    del model.texts, model.sequences
    assert torch.equal(rf.predict(pickle.loads(pickle.dumps(model)), data), expected)


def test_raw_rows_need_a_map(write):
    raw = rf.read_csv(write("a,y\n" + "".join(f"{n},{int(n > 99)}\n" for n in range(200))), raw=True)
    mapped = raw.map(lambda batch: (batch["a"].float()[:, None], batch["y"]))
    model = fitted(mapped, 10)
    assert rf.evaluate(model, mapped)["accuracy"] > 0.9
    for call in (rf.models.default, lambda data: rf.fit(model, data), lambda data: rf.evaluate(model, data)):
        with pytest.raises(ValueError, match=r"raw=True gives each column as it is stored.*map"):
            call(raw)
    with pytest.raises(ValueError, match=r"to give \(x, y\) tensors"):
        rf.models.default(raw.map(lambda batch: batch["a"]))
