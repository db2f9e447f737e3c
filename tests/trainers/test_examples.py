import importlib
import runpy
import shutil
import subprocess
import sys
from functools import partial

import pytest
from torch.utils.data import DataLoader

import rowfeed as rf
from tests import streams
from tests.command_line import run
from tests.manual.pages import LANGUAGE_PAGES, PAGES, TRAINERS_PAGE, commands, python_blocks
from tests.torchrun import ROOT, torchrun
from tests.trainers.language_models import tiny
from tests.trainers.tiny_bert import tiny_bert, write_reviews

pytestmark = pytest.mark.trainers


def run_example(name, capsys, monkeypatch, *arguments, offline=True):
    if offline:
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    return capsys.readouterr().out


@pytest.mark.parametrize("trainer", ["lightning", "accelerate", "keras"])
def test_the_example_runs(trainer, capsys, monkeypatch):
    assert "accuracy" in run_example(f"with_{trainer}", capsys, monkeypatch)


def test_a_network_in_jax_learns():
    """In a process of its own, since a fork after JAX has started its threads may hang."""
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "with_jax.py"], text=True)
    assert float(output.split()[-1]) > 0.9


def test_a_hugging_face_model_is_fine_tuned(capsys, monkeypatch):
    assert float(run_example("huggingface_finetune", capsys, monkeypatch).split()[-1]) > 0.9


def test_the_loss_on_chats_falls(capsys, monkeypatch):
    before, _, after = run_example("chat_finetune", capsys, monkeypatch, offline=False).split()[-3:]
    assert float(after) < 0.8 * float(before)


def test_the_distributed_example_goes_on_alone_after_two_ranks(tmp_path, capsys, monkeypatch):
    together = torchrun(2, "examples/distributed.py", tmp_path).stdout
    alone = run_example("distributed", capsys, monkeypatch, tmp_path)
    assert "Resuming after epoch 3" in alone
    assert float(alone.split()[-1]) == float(together.split()[-1]) > 0.9


def test_the_manuals_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_reviews(tmp_path)
    names = dict(zip(("model", "tokenizer"), tiny_bert(tmp_path), strict=True), __name__="page")
    for block in python_blocks(TRAINERS_PAGE):
        exec(compile(block, str(TRAINERS_PAGE), "exec"), names)
    assert names["trainer"].state.global_step == 12
    assert names["loader"].state_dict()["epoch"] == 1


def test_the_pages_on_language_models_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tiny.write_rows(tmp_path))
    names = {"model": tiny.tiny("llama"), "tokenizer": tiny.tokenizer(tiny.SMOL), "__name__": "page"}
    for page in LANGUAGE_PAGES:
        for block in python_blocks(page):
            exec(compile(block, str(page), "exec"), names)
    assert names["trainer"].state.epoch == 2


def test_the_commands_that_name_a_tokenizer_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tiny.write_rows(tmp_path))
    shutil.copy("chats.jsonl", "sft.jsonl")
    named = [arguments for page in PAGES for arguments in commands(page) if "--tokenizer" in arguments]
    assert {run(*arguments).code for arguments in named} == {0}


@pytest.mark.parametrize(
    "batched", [lambda rows: rf.Loader(rows, 8).as_dataloader(), partial(DataLoader, batch_size=8)]
)
def test_the_batch_that_keras_takes_from_a_generator_object_is_named(batched):
    keras = importlib.import_module("examples.with_keras").keras
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.warns(rf.DataWarning, match="those rows are lost"):
        model.fit(batched(rf.from_generator(streams.samples(40))), shuffle=False, verbose=0)


def test_an_epoch_that_keras_cuts_short_is_named():
    keras, lengths = importlib.import_module("examples.with_keras").keras, iter(range(8, 200, 16))
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    growing = rf.from_generator(lambda: streams.samples(next(lengths)))
    with pytest.warns(rf.DataWarning, match="left the last epoch unfinished"):
        model.fit(rf.Loader(growing, 4).as_dataloader(), epochs=3, shuffle=False, verbose=0)
