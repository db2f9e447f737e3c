"""`group=`, and states that go through `torch.distributed.checkpoint`."""

import json
from itertools import chain, islice

import pytest
import torch.distributed.checkpoint as dcp

import rowfeed as rf
from tests.loader import replicas_script
from tests.loader.replicas_script import ROWS, STEPS, loaders, rows_of
from tests.torchrun import torchrun

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning", "ignore:torch.distributed is")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    (folder / "a.csv").write_text("x,y\n" + "".join(f"{row % 7}.5,{row}\n" for row in range(ROWS)))
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    torchrun(4, replicas_script.__file__, folder, forked=True)
    return [json.loads((folder / f"seen-{rank}.json").read_text()) for rank in range(4)]


@pytest.mark.long
def test_a_replicas_ranks_get_the_same_rows_before_and_after_a_checkpoint(folder, seen):
    for rank, own in enumerate(seen):
        for name, unbroken in loaders(folder, rank=rank // 2, world_size=2).items():
            steps = own["start"][name] + own["rest"][name]
            assert len(steps) > 3 * STEPS
            assert steps == rows_of(islice(unbroken, len(steps))), name


@pytest.mark.long
def test_the_replicas_share_the_rows(seen):
    for name in ("data set", "global batch", "mix", "own numbers"):
        steps = chain(*(seen[rank][part][name] for rank in (0, 2) for part in ("start", "rest")))
        assert sorted(chain(*steps)) == list(range(ROWS)), name


@pytest.mark.long
def test_a_streams_ranks_stop_together_without_those_of_other_groups(seen):
    assert len(seen[0]["one stage"]) == len(seen[2]["one stage"]) > 3 * STEPS


@pytest.mark.long
def test_a_checkpoint_of_four_ranks_goes_on_in_one_process(folder, seen):
    alone = {name: loaders(folder)[name] for name in ("data set", "global batch", "mix")}
    dcp.load(alone, checkpoint_id=folder / "saved")
    for name, loader in alone.items():
        steps = chain(seen[0]["start"][name], seen[2]["start"][name], rows_of(loader))
        assert sorted(chain(*steps)) == list(range(ROWS)), name


@pytest.mark.long
def test_what_a_group_cannot_serve_is_refused(seen):
    causes = [
        'mesh["dp"]',
        "Leave rank=",
        "its own share",
        "loop of your own",
        "loop of your own",
        "not in group=",
    ]
    for message, cause in zip(seen[3]["refusals"], causes, strict=True):
        assert cause in message
    assert seen[0]["refusals"][-1] is None


def test_a_pinned_state_with_a_generators_own_as_text():
    order = {"data": "generated samples", "window": None, "block_size": None, "seed": 0, "shuffle": False}
    position = '[[[0, [[16, {"next": 16}]]], 0, 16, 8]]'
    state = {"format": 2, "epoch": 0, "position": position, "just_ended": False}
    state["order"] = order | {"the stream's own shuffle seed": None}
    saved, resumed = (rf.Loader(replicas_script.Counter(int), 8) for _ in range(2))
    assert len(rows_of(islice(saved, 2))) == 2
    assert saved.state_dict() == state
    resumed.load_state_dict(state)
    assert [*chain(*rows_of(resumed))] == list(range(16, ROWS))


def test_a_group_is_no_number(folder):
    with pytest.raises(TypeError, match="process group or a dimension of a DeviceMesh, not int"):
        loaders(folder, group=2)


@pytest.mark.parametrize(("saved_at", "loaded_at"), [(0, 2), (2, 0), (None, 2), (2, None)])
@pytest.mark.parametrize(
    "options", [{"batch_size": 8, "bucket": True}, {"max_tokens": 200}, {"global_batch_size": 8}]
)
def test_a_state_loads_wherever_either_loader_stands(tmp_path, options, saved_at, loaded_at):
    (tmp_path / "a.txt").write_text("".join(f"{row} " * (1 + row % 5) + "\n" for row in range(100)))
    saved, loaded, expected = (
        rf.Loader(rf.read_text(tmp_path / "a.txt"), shuffle=True, **options) for _ in "abc"
    )
    list(islice(saved, saved_at)), list(islice(loaded, loaded_at))
    dcp.save({"app": {"loader": saved.state_dict()}}, checkpoint_id=tmp_path / "saved")
    dcp.load(state := {"app": {"loader": loaded.state_dict()}}, checkpoint_id=tmp_path / "saved")
    assert state["app"]["loader"] == saved.state_dict()
    loaded.load_state_dict(state["app"]["loader"])
    expected.load_state_dict(saved.state_dict())
    assert [x["input_ids"].tolist() for x in loaded] == [x["input_ids"].tolist() for x in expected]
