import pytest
import torch
from torch import nn

import rowfeed as rf
from tests.sources import numbered
from tests.torchrun import torchrun
from tests.train.loop import global_batch_script as script


@pytest.mark.long
def test_a_run_on_two_ranks_then_three_then_one_ends_as_one_on_a_single_rank(tmp_path):
    script.write_files(tmp_path)
    for ranks, steps in ((2, 11), (3, 10)):
        done = torchrun(ranks, script.__file__, tmp_path, steps, forked=True)
        assert done.stderr.count("BatchNorm sees only its rank's rows") == ranks
    assert torch.load(tmp_path / "plain" / "checkpoint.pt")["steps"] == 21
    resumed = script.go_on(tmp_path, -1)
    for name, run in script.runs(tmp_path).items():
        weights, losses = script.trained(name, *run)
        assert resumed[name][0].tolist() == pytest.approx(weights.tolist(), abs=1e-5), name
        assert resumed[name][1] == pytest.approx(losses, abs=1e-5), name


def test_a_loader_keeps_its_own_global_batch():
    loader, model = rf.Loader(numbered(40, classes=3), global_batch_size=8), nn.LazyLinear(3)
    rf.fit(model, loader, loader, global_batch_size=8, verbose=False)
    assert loader.state_dict()["epoch"] == 1
    with pytest.raises(ValueError, match="global_batch_size= has no effect on a Loader"):
        rf.fit(model, loader, global_batch_size=16)
