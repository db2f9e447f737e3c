"""The manual and the examples run as they are written, and their links lead somewhere."""

import inspect
import re
import runpy
import sys
from urllib.parse import unquote, urlsplit

import pytest
import torch

import rowfeed as rf
from rowfeed.cli.flag_table import FLAGS
from tests.manual.pages import (
    FENCED,
    LANGUAGE_PAGES,
    PAGES,
    ROOT,
    TRAINERS_PAGE,
    named,
    python_blocks,
    write_the_readers_own_files,
)

RUN_HERE = [page for page in PAGES if page not in (TRAINERS_PAGE, *LANGUAGE_PAGES)]
LINK = re.compile(r"\]\(([^)\s]+)\)")

# Examples that need another trainer, or several processes, have their own tests.
RUN_ELSEWHERE = re.compile(
    r"^(?:import|from) (?:accelerate|jax|keras|lightning|ray|transformers)\b|torchrun", re.M
)
EXAMPLES = [
    path for path in sorted(ROOT.glob("examples/*.py")) if not RUN_ELSEWHERE.search(path.read_text("utf-8"))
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


@pytest.mark.long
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


def test_the_chinese_readme_has_the_same_links_and_figures():
    english, chinese = ROOT / "README.md", ROOT / "README.zh-CN.md"
    assert {*links(english)} ^ {*links(chinese)} == {(english, ""), (chinese, "")}
    figures = [sorted(re.findall(r"\d+\.\d+|\d\d+", prose(page))) for page in (english, chinese)]
    assert figures[0] == figures[1]
