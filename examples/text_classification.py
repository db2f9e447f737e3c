"""Classify lines of text, from a file of `text<TAB>label` lines."""

import random
import tempfile
from pathlib import Path

import rowfeed as rf

TOPICS = {
    "sport": ["goal", "match", "coach", "league", "keeper"],
    "weather": ["rain", "storm", "frost", "cloud", "wind"],
    "money": ["bank", "shares", "profit", "tax", "loan"],
}
FILLER = ["the", "a", "after", "before", "heavy", "new", "late", "today"]

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "headlines.txt")
    with open(path, "w") as file:
        for topic, words in TOPICS.items():  # sorted by label, which the shuffle undoes
            for _ in range(600):
                line = random.sample(words, 2) + random.choices(FILLER, k=random.randrange(12))
                print(" ".join(random.sample(line, len(line))), topic, sep="\t", file=file)

    train, val = rf.read_text(path, label=-1).split(0.9, 0.1)
    model = rf.models.default(train)
    # Buckets put lines of like length together, so that little of a batch is padding.
    rf.fit(model, rf.Loader(train, 64, shuffle=True, bucket=True), val, epochs=3)

    line = "heavy frost after the storm"
    chances = rf.predict(model, [{"text": line}], probabilities=True)[0]
    print(f"{line!r} is about {train.schema.classes[chances.argmax()]} ({chances.max():.0%})")
