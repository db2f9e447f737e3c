from tests.command_line import run
from tests.sources import numbered


def test_lists_entries_and_keeps_their_names_as_text():
    numbered(100, name="[red]a\x1b.csv").cache()
    assert "[red]a\\x1b.csv" in run("cache").out
    assert "1 entry" in run("cache", "list").out
    listing = run("cache", "--json").json
    assert listing == run("cache", "list", "--json").json == run("cache", "--json", "list").json
    assert [entry["kind"] for entry in listing["entries"]] == ["decoded"]
    assert listing["bytes"] > 2000


def test_clear_removes_only_what_rowfeed_made(cache_folder):
    numbered(100).cache()
    (cache_folder / "notes.txt").write_text("mine")
    assert len(run("cache", "clear", "--json").json["removed"]) == 1
    assert [path.name for path in cache_folder.iterdir()] == ["notes.txt"]
    assert "Removed 0 entries" in run("cache", "clear").out
