import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import rowfeed as rf
from tests.schema.masks.drawn import listed, painted, shapes
from tests.sources import numbered
from tests.torchrun import torchrun
from tests.train import ranks_script
from tests.train.ranks_script import METRICS, one_update, opened, relay
from tests.train.resuming import fresh_model
from tests.train.series import write_sales
from tests.training import read_rows

pytestmark = pytest.mark.long

ROWS = 103


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """One job on 2 ranks and then one on 3, over files of unequal size."""
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "data").mkdir()
    for name, rows in [("a", range(70)), ("b", range(70, 73)), ("c", range(73, ROWS))]:
        lines = "".join(f"{row},{row * 7 % 11},{row * 5 % 13},{row % 3}\n" for row in rows)
        (folder / "data" / f"{name}.csv").write_text(f"number,a,b,y\n{lines}")
    write_sales(folder / "sales.csv", 50)
    masks = [shapes(seed=row) | np.uint8(255) * (np.arange(60) >= 12 * row) for row in range(6)]
    listed(folder, masks, [painted(shapes(seed=row)) for row in range(6)], name="masks.csv")
    done = {size: torchrun(size, ranks_script.__file__, folder, forked=True) for size in (2, 3)}
    seen = {
        size: [json.loads((folder / f"seen-{size}-{rank}.json").read_text()) for rank in range(size)]
        for size in done
    }
    return SimpleNamespace(folder=folder, done=done, seen=seen)


def test_each_row_trains_one_rank_and_all_end_with_one_model(jobs):
    for ranks in jobs.seen.values():
        runs = [rank["whole"] for rank in ranks]
        assert sorted(row for run in runs for row in run["rows"]) == list(range(ROWS))
        assert all(run["weights"] == runs[0]["weights"] for run in runs)
        assert all(run["history"] == runs[0]["history"] for run in runs)


def test_an_update_over_ranks_is_that_of_one_large_batch(jobs):
    expected = pytest.approx(one_update(96, 1), abs=1e-6)
    for rank in [*jobs.seen[2], *jobs.seen[3]]:
        assert rank["updates"] == [expected] * 3


def test_masks_are_weighed_and_scored_by_the_pixels_of_all_ranks(jobs):
    expected = pytest.approx(ranks_script.with_masks(jobs.folder, 6, "alone"), abs=1e-5)
    assert all(rank["masks"] == expected for ranks in jobs.seen.values() for rank in ranks)


def test_only_the_first_rank_prints_and_logs(jobs):
    for size, done in jobs.done.items():
        assert done.stdout.count("Epoch 1/1") == done.stdout.count(f"{size} ranks") == 1
        assert "unused parameters" not in done.stderr
    assert len(read_rows(jobs.folder / "log.csv")) == 2


def test_forecasts_and_a_streams_predictions_are_those_of_one_process(jobs):
    ranks_script.predict_prepared(jobs.folder, "alone")
    for kind, count in (("forecasts", 3 * 34 * 3), ("stream", sum(n * 7 % 11 > 2 for n in range(ROWS)))):
        expected = read_rows(jobs.folder / f"{kind}-alone.csv")
        assert len(expected) == count
        assert all(read_rows(jobs.folder / f"{kind}-{size}.csv") == expected for size in jobs.done)


def test_evaluate_gives_the_figures_of_one_process(jobs):
    expected = rf.evaluate(fresh_model(), opened(jobs.folder), metrics=METRICS)
    one_row = rf.evaluate(fresh_model(), numbered(1, classes=3), metrics=["f1"])
    for rank in [*jobs.seen[2], *jobs.seen[3]]:
        assert rank["figures"] == pytest.approx(expected)
        assert rank["one_row"] == pytest.approx(one_row)
    assert jobs.seen[2][1]["alone"] == pytest.approx(expected)


def test_predict_gives_one_file_in_file_order(jobs):
    expected = rf.predict(fresh_model(), opened(jobs.folder))
    for size, ranks in jobs.seen.items():
        rows = read_rows(jobs.folder / f"predictions-{size}.csv")
        assert [(int(row["number"]), int(row["y"])) for row in rows] == list(
            enumerate(expected.argmax(1).tolist())
        )
        for rank in ranks:
            torch.testing.assert_close(torch.tensor(rank["outputs"]), expected)


def test_a_resume_on_the_same_ranks_is_exact(jobs):
    assert [rank["exact"] for ranks in jobs.seen.values() for rank in ranks] == [True] * 5


def test_an_epoch_passed_from_2_ranks_to_3_and_to_1_has_each_row_once(jobs):
    legs = [[row for rank in ranks for row in rank["relay"]] for ranks in jobs.seen.values()]
    rest, history = relay(jobs.folder)
    assert [len(leg) for leg in legs] == [2 * 3 * 4, 3 * 3 * 4]
    assert sorted([*legs[0], *legs[1], *rest]) == list(range(ROWS))
    assert history["epoch"] == [1]
