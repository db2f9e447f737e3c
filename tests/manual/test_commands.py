"""The manual's commands run as they are written, in order, on small files of the kinds that they name."""

import re
import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest

from tests.cli.media_files import write_media
from tests.command_line import run
from tests.manual.pages import PAGES, commands, named, write_the_readers_own_files


def write_csv(name, header, rows):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def write_tables(label):
    rows = [(f"P{n}", n % 7, n % 5, n % 2 if label == "long" else n % 7 + n % 5 / 2) for n in range(60)]
    for name in ("train.csv", "labelled.csv"):
        write_csv(name, f"id,a,b,{label}", rows)
    for name in ("test.csv", "new.csv"):
        write_csv(name, "id,a,b", [("Q1", 2, 3)])


def write_logs():
    events = [(f"i{n % 9}", n % 5, 1 + n % 7, "US", f"i{n % 4}|i{n % 9}", n % 2) for n in range(60)]
    write_csv("events.csv", "item,clicks,views,country,history,clicked", events)
    write_csv("items.csv", "item,price", [(f"i{n}", n + 0.5) for n in range(9)])
    days = [
        (f"s{s}", date(2024, 3, 1) + timedelta(n), n % 2, n % 7 + 0.5) for s in (1, 2) for n in range(125)
    ]
    write_csv("sales.csv", "store,day,promo,sales", days)
    plans = [(store, day + timedelta(125), promo) for store, day, promo, _ in days]
    write_csv("plans.csv", "store,day,promo", plans)


def write_pictures_and_clips():
    made = Path("made")
    write_media(made / "tar", "tar")
    for number in range(100):
        shutil.copy(made / "tar" / f"part-{number % 2}.tar", f"train-{number:04}.tar")
    write_media(made / "zip", "zip").rename("photos.zip")
    write_media(made / "parquet", "parquet", labelled=False).rename("test.parquet")
    write_media(made / "masked", "folder", masks=True).rename("images")
    (made / "masked" / "masks").rename("masks")
    write_media(made / "clips", "folder", "audio").rename("clips")


def write_everything():
    write_tables("price")
    write_logs()
    write_pictures_and_clips()
    np.tile(np.append(np.arange(99), 50256), 50).astype(np.uint16).tofile("train.bin")


FILES = {
    "README.md": write_the_readers_own_files,
    "README.zh-CN.md": write_the_readers_own_files,
    "docs/command-line.md": write_everything,
    "docs/predicting.md": lambda: write_tables("long"),
    "docs/troubleshooting.md": lambda: write_tables("y"),
}


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=named)
def test_the_commands_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FILES.get(named(page), write_the_readers_own_files)()
    for arguments in commands(page):
        if "--tokenizer" not in arguments:  # those download it, and run with the trainers' tests
            outcome = run(*arguments, *(["--epochs", 1] if arguments[0] == "train" else []))
            assert outcome.code == 0, (arguments, outcome.err)


def test_the_commands_in_the_prose_have_the_flags_shown():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    found = re.findall(r"\browfeed (inspect|train|evaluate|predict|profile) ([^`\n]*)", text)
    assert found
    flags = {command: set(run(command, "--help").out.split()) for command in dict(found)}
    for command, rest in found:
        assert set(re.findall(r"--[\w-]+", rest)) <= flags[command]
