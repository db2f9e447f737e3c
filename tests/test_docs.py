"""The manual and the examples run as they are written, and their links lead somewhere."""

import inspect
import re
import runpy
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import torch

import rowfeed as rf
from rowfeed.cli.flag_table import FLAGS
from tests.command_line import run

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
# These are run with the trainers' tests.
TRAINERS_PAGE = ROOT / "docs/other-trainers.md"
LANGUAGE_PAGES = [ROOT / "docs/chats.md", ROOT / "docs/language-models.md"]
RUN_HERE = [page for page in PAGES if page not in (TRAINERS_PAGE, *LANGUAGE_PAGES)]
FENCED = re.compile(r"^(?P<skip><!-- not run -->\n+)?```(?P<language>\w*)\n(?P<code>.*?)^```", re.M | re.S)
LINK = re.compile(r"\]\(([^)\s]+)\)")

# Examples that need another trainer, or several processes, have their own tests.
RUN_ELSEWHERE = re.compile(
    r"^(?:import|from) (?:accelerate|jax|keras|lightning|ray|transformers)\b|torchrun", re.M
)
EXAMPLES = [
    path for path in sorted(ROOT.glob("examples/*.py")) if not RUN_ELSEWHERE.search(path.read_text("utf-8"))
]


def named(path):
    return path.relative_to(ROOT).as_posix()


def python_blocks(page):
    """Each block, padded so that a traceback gives the line in the page."""
    text = page.read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, block.start("code")) + block["code"]
        for block in FENCED.finditer(text)
        if block["language"] == "python" and not block["skip"]
    ]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def links(page):
    """The file and anchor of each link within the project."""
    targets = [urlsplit(link) for link in LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page)))]
    return [
        ((page.parent / unquote(target.path)).resolve() if target.path else page, unquote(target.fragment))
        for target in targets
        if not target.scheme
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def write_the_readers_own_files():
    """The READMEs start from files that their reader already has."""
    rows = [f"{n},{n % 7},{n % 5},{n % 7 - n % 5 / 2}" for n in range(300)]
    Path("train.csv").write_text("\n".join(["id,a,b,target", *rows]))
    Path("test.csv").write_text("id,a,b\n1,2,3\n")
    for name in ("train.txt", "val.txt"):
        Path(name).write_text("股市上涨\t财经\n球队夺冠\t体育\n" * 20, "utf-8")


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """Runs a file as `python FILE` would, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run_file(path):
        monkeypatch.setattr(sys, "argv", [str(path)])
        with torch.random.fork_rng():
            torch.manual_seed(0)
            runpy.run_path(str(path), run_name="__main__")

    return run_file


@pytest.mark.parametrize("page", [page for page in RUN_HERE if python_blocks(page)], ids=named)
def test_the_code_of_a_page_runs(page, run_script, tmp_path_factory, recwarn):
    script = tmp_path_factory.mktemp("page") / f"{page.stem}.py"
    lines = []
    for block in python_blocks(page):
        lines += block.splitlines()[len(lines) :]
    script.write_text("\n".join(lines), "utf-8")
    if page.name.startswith("README"):
        write_the_readers_own_files()
    run_script(script)
    if page.stem in ("README", "training", "predicting"):
        said = [str(warning.message) for warning in recwarn if warning.category is rf.DataWarning]
        assert not [
            text for text in said if not text.startswith(('train.csv: left out "id"', "Training spent"))
        ]


@pytest.mark.parametrize("example", EXAMPLES, ids=named)
def test_an_example_runs_and_says_something(example, run_script, capsys):
    run_script(example)
    assert any(capsys.readouterr())


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_the_links_of_a_page_resolve(page):
    for target, anchor in links(page):
        assert target.exists(), f"there is no {target}"
        assert not anchor or anchor in anchors(target), f"{named(target)} has no heading #{anchor}"


def test_the_readme_leads_to_every_page():
    linked = {target for target, _ in links(ROOT / "README.md")}
    assert [named(page) for page in PAGES if page not in linked and page.name != "README.md"] == []


def test_the_reference_has_every_public_name_and_option():
    public = [getattr(rf, name) for name in rf.__all__]
    callables = [item for item in public if inspect.isfunction(item)] + [rf.Loader]
    expected = {*rf.__all__, *rf.callbacks.__all__, *FLAGS} - {"format"}
    expected |= {name for item in callables for name in inspect.signature(item).parameters}
    assert expected - set(re.findall(r"\w+", (ROOT / "docs/reference.md").read_text("utf-8"))) == set()


def test_the_commands_in_the_pages_have_the_flags_shown():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    commands = re.findall(r"\browfeed (inspect|train|evaluate|predict|profile) ([^`\n]*)", text)
    assert commands
    for command, rest in commands:
        assert set(re.findall(r"--[\w-]+", rest)) <= set(run(command, "--help").out.split())
