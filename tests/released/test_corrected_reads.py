"""Runs of release 0.1.0 go on where today's rules read their data differently."""

import pickle
import re

import pytest
import torch

import rowfeed as rf
from tests.advice import advised, warnings_of
from tests.command_line import run
from tests.released.corrected import NAMES, inputs_of, loader_of, write_corrected
from tests.released.recorded import recorded

each_input = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(autouse=True)
def among_the_corrected(among_the_inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corrected()


def facts_of(name, streaming=False):
    return recorded("corrected")[f"{name}, streamed" if streaming else name]


@each_input
@pytest.mark.parametrize("streaming", [False, True])
def test_compat_gives_what_the_release_gave(name, streaming):
    facts, loader = facts_of(name, streaming), loader_of(name, streaming=streaming, compat="0.1")
    assert loader.schema.to_json() == facts["schema"] != loader_of(name, streaming=streaming).schema.to_json()
    loader.load_state_dict(facts["state"])
    assert inputs_of(loader) == facts["rest"]


@each_input
def test_a_streams_state_selects_the_old_rules_and_so_do_later_ones(name):
    facts, state = facts_of(name, streaming=True), facts_of(name, streaming=True)["state"]
    for batch in facts["rest"]:
        loader = loader_of(name, streaming=True)
        _, (warning,) = warnings_of(loader.load_state_dict, state)
        assert advised(warning, "release 0.1")[-1] == {"compat": "0.1"}
        with loader:
            assert inputs_of([next(iter(loader))]) == [batch]
            state = loader.state_dict()


def test_a_stream_keeps_its_map_by_the_old_rules_and_still_pickles():
    facts = facts_of("prices.csv", streaming=True)
    stream = rf.read("prices.csv", label="y", one_hot=True, streaming=True)
    assert len(list(pickle.loads(pickle.dumps(stream)))) == 30
    loader = rf.Loader(stream.map(lambda batch: (-batch[0], batch[1])), 8, shuffle=True, seed=3)
    loader.load_state_dict(facts["state"])
    assert inputs_of((-x, y) for x, y in loader) == facts["rest"]


def test_a_state_of_other_data_is_still_refused():
    loader = loader_of("days.csv", streaming=True)
    schema = loader.schema
    with pytest.raises(rf.DataError, match="another order of rows"):
        loader.load_state_dict(facts_of("prices.csv", streaming=True)["state"])
    assert loader.schema == schema


def test_a_state_of_files_that_are_left_out_names_the_call_that_reads_them():
    with pytest.raises(rf.DataError, match="another order of rows") as refusal:
        loader_of("job").load_state_dict(facts_of("job")["state"])
    loader = loader_of("job", **advised(refusal.value)[0])
    loader.load_state_dict(facts_of("job")["state"])
    assert inputs_of(loader) == facts_of("job")["rest"]


@pytest.mark.parametrize("name", ["prices.csv", "days.csv"])
@pytest.mark.parametrize("streaming", [False, True])
def test_a_model_of_the_old_width_is_given_calls_that_resume_it(name, streaming):
    def fit(epochs, **options):
        loader, model = loader_of(name, streaming=streaming, **options), torch.nn.Linear(width, 2)
        return rf.fit(model, loader, epochs=epochs, checkpoint="run", verbose=False)["epoch"]

    width = len(facts_of(name)["rest"][0][0])
    fit(1, compat="0.1")
    with pytest.raises(rf.DataError, match="encoded differently") as refusal:
        fit(2)
    like = eval(re.search(r"like=(.*?\]\))", str(refusal.value))[1], {"rf": rf, "torch": torch})
    assert fit(2, like=like) == [1, 2]
    assert fit(3, **advised(refusal.value)[-1]) == [1, 2, 3]


@pytest.mark.parametrize("name", ["prices.csv", "job"])
@pytest.mark.parametrize("flags", [(), ("--streaming",)])
def test_the_same_command_resumes_its_run(name, flags):
    command = "train", name, "--label", "y", "--checkpoint", "run", "--json", *flags
    assert run(*command, "--epochs", 1, "--compat", "0.1").json["epoch"] == 1
    schema = rf.load("run")[1]
    assert run(*command, "--epochs", 2).json["epoch"] == 2
    assert rf.load("run")[1] == schema


def test_an_unknown_release_is_refused():
    for read in (rf.read, rf.read_csv):
        with pytest.raises(ValueError, match=r'compat=.*"0\.1"'):
            read("days.csv", compat="0.2")
