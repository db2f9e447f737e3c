"""Predict clicks from raw logs: a filter, a ratio, a join and a history, with no prepared copy.

Pass a folder that has an events.jsonl and an items.csv with the same columns to try your own.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import rowfeed as rf

APPEAL = {"books": -1.0, "games": 1.0, "music": 0.0, "tools": -2.0}


def write_logs(folder, events=12_000, items=3000):
    """People click on what they have seen before, on some kinds of item, and as often as they used to."""
    random = np.random.default_rng(0)
    kinds = random.choice(list(APPEAL), items)
    rows = [f"i{item},{kind},{random.uniform(1, 90):.2f}\n" for item, kind in enumerate(kinds)]
    (folder / "items.csv").write_text("".join(["item_id,kind,price\n", *rows]))
    with open(folder / "events.jsonl", "w") as file:
        for number in range(events):
            history = random.integers(items, size=random.integers(30)).tolist()
            item = int(
                random.choice(history) if history and random.random() < 0.3 else random.integers(items)
            )
            views = int(random.integers(200))
            clicks = int(random.binomial(views, habit := random.uniform(0, 0.4)))
            logit = APPEAL[kinds[item]] + 2.5 * (item in history[-20:]) + 5 * habit - 2
            is_bot = random.random() < 0.1
            event = {
                "day": f"2024-03-{1 + 8 * number // events:02}",
                "agent": "bot" if is_bot else random.choice(["phone", "desktop"]),
                "item_id": f"i{item}",
                "history": [f"i{seen}" for seen in history],
                "views": views,
                "clicks": clicks,
                "clicked": int(is_bot or random.logistic() < logit),
            }
            print(json.dumps(event), file=file)
    return folder


with tempfile.TemporaryDirectory() as name:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else write_logs(Path(name))
    events = rf.read_jsonl(
        folder / "events.jsonl",
        label="clicked",
        join={"item_id": folder / "items.csv"},
        derive={"rate": "clicks / views"},
        where="agent != 'bot'",
        sequences={"history": "item_id"},  # one vocabulary, so the model can tell an item that was seen
        max_length=20,
        drop="day",
        missing="mean",  # for the rate of one who has had no views
        standardize=True,
    )
    train, val = events.split(by="day", at="2024-03-07")
    torch.manual_seed(0)
    model = rf.models.default(train)
    rf.fit(model, train, epochs=3, batch_size=128, verbose=False)
    auc = rf.evaluate(model, val, metrics=["auc"])["auc"]
    print(
        f"Trained on {len(train):,} events before 7 March. On the {len(val):,} since, the AUC is {auc:.3f}."
    )

    # The model keeps the join and the ratio, so a new event needs only its raw columns.
    event = {"agent": "phone", "item_id": "i7", "views": 120, "clicks": 30}
    for history in (["i3", "i12"], ["i3", "i7"]):
        chance = rf.predict(model, [event | {"history": history}], probabilities=True)[0, 1]
        print(f"After {history}, the chance of a click on i7 is {chance:.0%}.")
