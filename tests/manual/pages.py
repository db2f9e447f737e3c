"""The manual's pages, and the code in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
# These are run with the trainers' tests.
TRAINERS_PAGE = ROOT / "docs/other-trainers.md"
LANGUAGE_PAGES = [ROOT / "docs/chats.md", ROOT / "docs/language-models.md"]

# A comment above a block names what it needs, and `test_settings.py` then provides that.
FENCED = re.compile(r"^(?:<!-- (?P<mark>[\w ]+) -->\n+)?```(?P<language>\w*)\n(?P<code>.*?)^```", re.M | re.S)


def named(path):
    return path.relative_to(ROOT).as_posix()


def python_blocks(page, mark=None):
    """Each block, padded so that a traceback gives the line in the page."""
    text = page.read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, block.start("code")) + block["code"]
        for block in FENCED.finditer(text)
        if block["language"] == "python" and block["mark"] == mark
    ]


def commands(page):
    """The arguments of each line of a block that calls `rowfeed`."""
    lines = "".join(block["code"] for block in FENCED.finditer(page.read_text("utf-8"))).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("rowfeed ")]


def write_the_readers_own_files():
    """The READMEs start from files that their reader already has."""
    rows = [f"{n},{n % 7},{n % 5},{n % 7 - n % 5 / 2}" for n in range(300)]
    Path("train.csv").write_text("\n".join(["id,a,b,target", *rows]))
    Path("test.csv").write_text("id,a,b\n1,2,3\n")
    for name in ("train.txt", "val.txt"):
        Path(name).write_text("股市上涨\t财经\n球队夺冠\t体育\n" * 20, "utf-8")
