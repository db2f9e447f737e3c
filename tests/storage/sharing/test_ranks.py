"""Ranks that open the same files end with what one process makes, whatever befalls one of them."""

import json
import signal
import sys
from pathlib import Path

import pytest

import rowfeed as rf
from tests.storage.sharing.cases import BY_FILES, BY_RANGES, ROWS, SIZES, TABLE, outcome, write_files
from tests.torchrun import torchrun

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the ranks are forked")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("files"))
    return folder


@pytest.fixture
def run(folder, tmp_path, monkeypatch):
    """Gives what each rank of a job saw. This process then reads the files as the ranks did."""
    monkeypatch.chdir(folder)
    for name, size in SIZES.items():
        monkeypatch.setattr(name, size)

    def run_job(name, ranks):
        torchrun(ranks, Path(__file__).with_name("job.py"), name, tmp_path, cwd=folder, forked=True)
        return [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(ranks)]

    return run_job


@pytest.mark.long
def test_every_rank_ends_with_the_entries_and_the_errors_of_one_process(run, tmp_path, monkeypatch):
    ranks, refused = run("formats", 3), []
    for name, opening in (BY_RANGES | BY_FILES).items():
        monkeypatch.setenv("ROWFEED_CACHE", str(tmp_path / f"alone-{name}"))
        expected = outcome(opening)
        for seen in ranks:
            assert seen[name] == expected, name
        refused += [name] * ("error" in expected)
    assert refused == ["bad", "undecodable", "damaged", "bad files"]
    assert ranks[0]["bad"]["error"][2] == ranks[0]["bad files"]["error"][2] == 2 + 3 * 9000
    assert [seen["left in the store"] for seen in ranks] == [[], [], []]


@pytest.mark.long
def test_no_rank_hangs_or_is_misled_by_what_another_does(run):
    first, second = ranks = run("troubles", 2)
    expected = outcome(lambda: rf.read_csv("table.csv", **TABLE))
    for rank, seen in enumerate(ranks):
        assert seen["alone"] == seen["slow"] == expected
        assert f'"r{rank}"' in seen["other_files"]
        assert f'"r{1 - rank}"' not in seen["other_files"]
        assert seen["turned_off"]
        assert seen["in_workers"] == [True, ROWS]
        error, notes, tried_again = seen["raising"]
        assert error == "[Errno 13] Permission denied: 'table.csv'"
        assert notes == ["This was raised on rank 1, in a shared scan."]
        assert tried_again == expected
        assert seen["ranks"] == 2
    assert first["killed_helper"] == first["killed_owner"] == expected
    assert second["killed_helper"] == second["killed_owner"] == -signal.SIGKILL
