import json

import pytest

from tests.torchrun import torchrun
from tests.train.step import averaging_script

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("averaging")
    rows = (f"{row % 7 - 3},{row % 4},{1 + row % 5},{row % 3}\n" for row in range(28))
    (folder / "rows.csv").write_text("a,b,w,y\n" + "".join(rows))
    torchrun(2, averaging_script.__file__, folder, forked=True)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


def test_two_ranks_train_all_that_one_process_does(ranks, tmp_path):
    alone = averaging_script.runs(tmp_path)
    assert ranks[0]["runs"] == ranks[1]["runs"]
    assert ranks[0]["runs"] == {name: pytest.approx(values, abs=1e-5) for name, values in alone.items()}
    assert ranks[0]["runs"]["unused"][0] == 1


def test_ranks_weigh_a_readers_batches_wherever_those_may_differ(ranks):
    for name, (given, expected) in ranks[0]["from a file"].items():
        assert given == pytest.approx(expected, abs=1e-5), name


def test_what_ranks_cannot_average_is_refused_by_name(ranks):
    for flat, by_weight, reentrant in (rank["refusals"] for rank in ranks):
        assert "FullyShardedDataParallel" in flat and "fully_shard" in by_weight
        assert "use_reentrant=False" in reentrant
