import importlib
import json
import runpy
import sys

import pytest

import rowfeed as rf
from tests.sources import numbered, row_numbers, rows_of
from tests.torchrun import ROOT, torchrun
from tests.trainers.rows_script import ROWS, rows_met

pytestmark = pytest.mark.trainers


def two_epochs(**ranks):
    loader = rf.Loader(numbered(ROWS), 32, shuffle=True, **ranks)
    return rows_of(loader) + rows_of(loader)


def run_example(name, capsys, monkeypatch, *arguments):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    return capsys.readouterr().out


@pytest.mark.parametrize("trainer", ["lightning", "accelerate", "keras"])
def test_the_example_runs(trainer, capsys, monkeypatch):
    assert "accuracy" in run_example(f"with_{trainer}", capsys, monkeypatch)


def test_a_hugging_face_model_is_fine_tuned(capsys, monkeypatch):
    assert float(run_example("huggingface_finetune", capsys, monkeypatch).split()[-1]) > 0.9


@pytest.mark.parametrize("steps", [5, 10, 20])
def test_lightning_resumes_within_an_epoch(steps, tmp_path):
    assert rows_met("lightning", tmp_path, steps) + rows_met("lightning", tmp_path) == two_epochs()


@pytest.mark.parametrize("trainer", ["lightning", "accelerate"])
def test_two_ranks_neither_shard_twice_nor_lose_rows(trainer, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "1")
    torchrun(2, "-m", "tests.trainers.rows_script", trainer, tmp_path)
    met = [json.loads((tmp_path / f"rows-{rank}.json").read_text()) for rank in range(2)]
    assert met == [two_epochs(rank=rank, world_size=2) for rank in range(2)]
    assert sorted(met[0] + met[1]) == sorted(2 * list(range(ROWS)))


def test_keras_meets_each_row_once_an_epoch():
    example, rows = importlib.import_module("examples.with_keras"), []

    class Noting(example.keras.Sequential):
        def train_step(self, batch):
            rows.extend(row_numbers(batch))
            return super().train_step(batch)

    example.train(Noting([example.keras.layers.Dense(2)]), numbered(ROWS), numbered(50))
    assert sorted(rows[:ROWS]) == sorted(rows[ROWS:]) == list(range(ROWS))
    assert rows[:ROWS] != rows[ROWS:]


def test_the_distributed_example_goes_on_alone_after_two_ranks(tmp_path, capsys, monkeypatch):
    together = torchrun(2, "examples/distributed.py", tmp_path).stdout
    alone = run_example("distributed", capsys, monkeypatch, tmp_path)
    assert "Resuming after epoch 3" in alone
    assert float(alone.split()[-1]) == float(together.split()[-1]) > 0.9
