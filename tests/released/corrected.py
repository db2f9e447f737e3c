"""Inputs that release 0.1.0 read with other columns, rows or files than today's."""

from pathlib import Path

import rowfeed as rf

_ROWS = range(30)
_PLAIN = "x,y\n" + "".join(f"{row}.5,{row % 2}\n" for row in _ROWS)
FILES = {
    "prices.csv": "x,price,y\n" + "".join(f"{row}.5,{row % 7}.25 EUR,{row % 2}\n" for row in _ROWS),
    "days.csv": "x,day,y\n" + "".join(f"{row}.5,{row + 1} Mar 2024,{row % 2}\n" for row in _ROWS),
    "job/part.csv": _PLAIN,
    "job/_backup/part.csv": _PLAIN.replace(".5", ".25"),
    "hive/k=1/part.csv": _PLAIN,
    "hive/k=2/part.csv": _PLAIN.replace(".5", ".25"),
}
NAMES = ("prices.csv", "days.csv", "job", "hive")


def write_corrected():
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def loader_of(name, **options):
    return rf.Loader(rf.read_csv(name, label="y", one_hot=True, **options), 8, shuffle=True, seed=3)


def inputs_of(batches):
    return [x.tolist() for x, _ in batches]


def stopped_run(name, streaming):
    """What `fixtures/corrected.json` holds of each."""
    loader = loader_of(name, streaming=streaming)
    next(batches := iter(loader))
    return {"schema": loader.schema.to_json(), "state": loader.state_dict(), "rest": inputs_of(batches)}
