import numpy as np
import pytest

import rowfeed as rf
from rowfeed.cli.holding_out import HoldingOut
from tests.command_line import run
from tests.training import untimed

FLAGS = ("--label", "y", "--epochs", 1)


@pytest.fixture
def path(write):
    return write("n,group,y\n" + "".join(f"{n},g{n % 20},{n / 8}\n" for n in range(400)))


def labels(path, streaming, **flags):
    """Each part's row numbers."""
    holding_out = HoldingOut(*[None] * 7, seed=0)._replace(**flags)
    (parts,) = holding_out.opened([str(path)], {"label": "y", "streaming": streaming})
    return [part and {int(8 * y) for _, batch in rf.Loader(part) for y in batch} for part in parts]


@pytest.mark.parametrize("streaming", [False, True])
def test_the_ways_to_hold_rows_out(path, streaming):
    assert labels(path, streaming, split_by="n", split_at="300") == [{*range(300)}, {*range(300, 400)}]
    assert labels(path, streaming, hold_out=0) == [{*range(400)}, None]
    train, val = labels(path, streaming, hold_out=0.25)
    assert sorted([*train, *val]) == [*range(400)]
    assert 70 < len(val) < 130
    train, val = labels(path, streaming, hold_out=0.25, split_groups="group")
    assert sorted([*{n % 20 for n in train}, *{n % 20 for n in val}]) == [*range(20)]
    assert val


def test_a_stream_is_split_only_on_request_and_then_resumes(path, tmp_path):
    assert "val_loss" not in run("train", path, *FLAGS, "--streaming", "--json").json
    command = ("train", path, "--label", "y", "--streaming", "--hold-out", 0.2, "--json")
    assert run(*command, "--epochs", 1, "--checkpoint", tmp_path / "run").code == 0
    resumed = run(*command, "--epochs", 2, "--checkpoint", tmp_path / "run")
    assert "Resuming after epoch 1" in resumed.err
    assert "val_loss" in resumed.json
    assert untimed(resumed.json) == untimed(run(*command, "--epochs", 2).json)


def test_folds_give_the_mean_of_their_figures(path):
    outcome = run("train", path, *FLAGS, "--folds", 4, "--json")
    losses = [fold["val_loss"] for fold in outcome.json["folds"]]
    assert outcome.err.count("Training on 300 rows") == len(set(losses)) == 4
    assert outcome.json["mean"]["val_loss"] == pytest.approx(np.mean(losses))
    assert "over 2 folds: val_loss" in run("train", path, *FLAGS, "--folds", 2).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--folds", 2, "--hold-out", 0.1), "--hold-out and --folds each choose"),
        (("--val", "v.csv", "--split-at", 3), "--val and --split-at each choose"),
        (("--split-at", 3, "--split-groups", "group"), "--split-at and --split-groups each choose"),
        (("--hold-out", 20), "a share from 0 up to 1"),
        (("--split-by", "n"), "needs --split-at"),
        (("--split-at", 3), "needs --split-by"),
        (("--split-by", "n", "--split-at", 900), "On the command line: --split-at"),
        (("--folds", 2, "--streaming"), "cannot go with --streaming"),
        (("--folds", 2, "--out", "run"), "saves none"),
    ],
)
def test_flags_that_do_not_fit_are_refused(path, flags, message):
    code, _, err = run("train", path, *FLAGS, *flags)
    assert code == 1
    assert message in err
