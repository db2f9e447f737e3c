"""Streams over real ranks. One job of three processes runs every scene, since starting it is the cost."""

import itertools
import json
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import pytest
from torch import distributed
from torch.utils.data import DataLoader

import rowfeed as rf
from tests import streams
from tests.sources import rows_of

WORLD_SIZE = 3
FILE_ROWS = 3000


def unequal_shards(lengths, shard):
    return streams.samples(1000 * shard.index + lengths[shard.index], 1000 * shard.index)


def epoch_of(loader):
    with warnings.catch_warnings(record=True, action="always") as caught:
        batches = list(loader)
    messages = [str(one.message) for one in caught if one.category is rf.DataWarning]
    return {"steps": len(batches), "rows": rows_of(batches), "warnings": messages}


def play_scenes(folder):
    def file_loader():
        stream = rf.read_csv(folder / "*.csv", label="y", features=["x0"], streaming=True)
        return rf.Loader(stream, 16, shuffle=True)

    def token_loader():
        stream = rf.read_csv(folder / "texts.tsv", label="y", numeric=["x0"], text="text", streaming=True)
        return rf.Loader(stream, max_tokens=200, shuffle=True, bucket=True)

    unequal = rf.from_generator(partial(unequal_shards, [100, 41, 60]))
    first, resumed = file_loader(), file_loader()
    start = rows_of(itertools.islice(first, 11))
    state = first.state_dict()
    resumed.load_state_dict(json.loads(json.dumps(state)))
    by_tokens, resumed_by_tokens = token_loader(), token_loader()
    token_start = rows_of(itertools.islice(by_tokens, 5))
    resumed_by_tokens.load_state_dict(json.loads(json.dumps(by_tokens.state_dict())))
    return {
        "tokens": epoch_of(token_loader()) | {"resumed": token_start + epoch_of(resumed_by_tokens)["rows"]},
        "unequal": epoch_of(rf.Loader(unequal, 4)),
        "evaluation": epoch_of(rf.Loader.for_evaluation(unequal, 4)),
        "endless": epoch_of(rf.Loader(rf.from_generator(partial(unequal_shards, [0, 10**9, 3])), 4)),
        "dealt": epoch_of(rf.Loader(streams.Counting(97), 8, num_workers=2)),
        "stock": epoch_of(DataLoader(rf.from_dataset(streams.Counting(97)).shuffle(), 8, num_workers=2)),
        "file": epoch_of(file_loader()),
        "resumed": {"state": state, "rows": start + epoch_of(resumed)["rows"]},
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    for rows in (range(2500), range(2500, FILE_ROWS)):
        (folder / f"{rows[0]}.csv").write_text("x0,y\n" + "".join(f"{row},{row % 2}\n" for row in rows))
    texts = (f"{row}\t{'a ' * (1 + row % 23)}b\t{row % 2}\n" for row in range(FILE_ROWS))
    (folder / "texts.tsv").write_text("x0\ttext\ty\n" + "".join(texts))
    return folder


@pytest.fixture(scope="module")
def scene(folder):
    """`scene(name, fact)` lists that fact for each rank."""
    command = [sys.executable, "-m", "tests.loader.feeds.test_lockstep", str(folder)]
    ranks = [
        subprocess.Popen([*command, str(rank)], cwd=Path(__file__).parents[3]) for rank in range(WORLD_SIZE)
    ]
    try:
        assert [rank.wait(120) for rank in ranks] == [0] * WORLD_SIZE
    finally:
        for rank in ranks:
            rank.kill()
    results = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(WORLD_SIZE)]
    return lambda name, fact: [result[name][fact] for result in results]


@pytest.mark.long
def test_ranks_stop_together_and_count_what_is_left(scene):
    assert scene("unequal", "steps") == [11] * 3
    assert all(
        "72 rows of this epoch were left over" in message for (message,) in scene("unequal", "warnings")
    )


def test_an_endless_share_is_not_counted_to_its_end(scene):
    assert scene("endless", "steps") == [0] * 3
    assert all("at least" in message for (message,) in scene("endless", "warnings"))


def test_evaluation_leaves_no_row_out(scene):
    assert list(map(len, scene("evaluation", "rows"))) == [100, 41, 60]


def test_dealt_items_leave_less_than_one_round(scene):
    assert scene("dealt", "rows") == [list(range(rank, 96, 3)) for rank in range(3)]
    assert all("1 row of" in message for (message,) in scene("dealt", "warnings"))


def test_a_stock_loader_shares_rows_among_ranks_and_workers(scene):
    assert sorted(itertools.chain(*scene("stock", "rows"))) == list(range(97))


def test_files_of_unequal_size_are_shared_almost_evenly(scene):
    rows = list(itertools.chain(*scene("file", "rows")))
    left = FILE_ROWS - len(rows)
    assert len(set(scene("file", "steps"))) == 1
    assert len(set(rows)) == len(rows)
    assert left < 0.05 * FILE_ROWS
    assert [f"{left} row" in message for message in scene("file", "warnings")[0]] == [True] * bool(left)


def test_the_state_is_the_same_on_all_ranks_and_resumes_each(scene):
    first, *others = scene("resumed", "state")
    assert others == [first, first]
    assert scene("resumed", "rows") == scene("file", "rows")


def test_ranks_with_batches_by_tokens_keep_in_step_and_resume(scene):
    rows = list(itertools.chain(*scene("tokens", "rows")))
    assert len(set(scene("tokens", "steps"))) == 1
    assert len(set(rows)) == len(rows) > 0.9 * FILE_ROWS
    assert scene("tokens", "resumed") == scene("tokens", "rows")


def test_a_state_from_within_an_epoch_needs_the_same_world_size(scene, folder):
    loader = rf.Loader(
        rf.read_csv(folder / "*.csv", label="y", features=["x0"], streaming=True), shuffle=True
    )
    loader.load_state_dict(scene("resumed", "state")[0])
    with pytest.raises(rf.DataError, match="world size 3, and it is now 1"):
        next(iter(loader))


def test_ranks_with_no_process_group_are_warned():
    with pytest.warns(rf.DataWarning, match="init_process_group"):
        assert rows_of(rf.Loader(streams.Counting(5), rank=1, world_size=2)) == [1, 3]


if __name__ == "__main__":
    shared, rank = Path(sys.argv[1]), int(sys.argv[2])
    store = distributed.FileStore(str(shared / "store"), WORLD_SIZE)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=WORLD_SIZE)
    (shared / f"{rank}.json").write_text(json.dumps(play_scenes(shared)))
    distributed.destroy_process_group()
