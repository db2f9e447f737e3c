import json
import time

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import rowfeed as rf
from rowfeed.loader.profile.costs import costs
from rowfeed.loader.profile.report import Profile
from rowfeed.stages import Timing
from rowfeed.storage.local import LocalFile
from tests.data.tokens.documents import documents_of, read
from tests.sources import NumberedTable, numbered, rows_of


def slow(value):
    time.sleep(0.002)
    return value


def quick_profile(loader, step=None, **options):
    return rf.profile(loader, step, seconds=0.15, **options)


class SlowDecoder(NumberedTable):
    def cells(self, rows, columns):
        time.sleep(len(rows) * 0.0005)
        return super().cells(rows, columns)


class Own:
    def __init__(self, fetch=abs, transform=abs):
        self.fetch, self.transform = fetch, transform

    def __len__(self):
        return 64

    def __getitem__(self, row):
        return self.transform(self.fetch(row))


@pytest.mark.parametrize("kind", [rf.Loader, DataLoader])
def test_a_slow_disk_is_named(kind, tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", np.zeros((256, 4), np.float32))
    loader, read = kind(rf.read_npy(tmp_path / "x.npy"), 64), LocalFile._read_into
    monkeypatch.setattr(LocalFile, "_read_into", lambda *arguments: time.sleep(0.05) or read(*arguments))
    found = quick_profile(loader, slow)
    assert found.bottleneck == "reading"
    assert "reading" in found.verdict


def test_a_slow_decoder_is_named_and_gets_more_threads():
    found = quick_profile(rf.Loader(numbered(600, table=SlowDecoder), 50, threads=1), slow)
    assert found.bottleneck == "decoding"
    assert found.setting["threads"] > 1


@pytest.mark.long
@pytest.mark.parametrize("kind", [rf.Loader, DataLoader])
@pytest.mark.parametrize(
    ("data", "bottleneck"),
    [
        (numbered(64).with_transform(slow), "transforms"),
        (Own(transform=slow), "transforms"),
        (Own(fetch=slow), "reading"),
    ],
)
def test_a_user_s_slow_code_is_named_and_workers_are_tried(kind, data, bottleneck, capsys):
    found = quick_profile(kind(data, 8))
    assert found.bottleneck == bottleneck
    assert {0, 2} <= set(found.trials)
    assert f"Use num_workers={found.setting['num_workers']}." in capsys.readouterr().out


@pytest.mark.parametrize("kind", [rf.Loader, DataLoader])
def test_a_slow_model_is_named(kind):
    found = quick_profile(kind(numbered(5000), 10), lambda batch: time.sleep(0.05))
    assert found.bottleneck == "step"
    assert found.stages["step"] >= 0.001


@pytest.mark.parametrize(("rate", "explained"), [(900.0, True), (400.0, False)])
def test_a_setting_that_was_not_the_fastest_says_why(rate, explained):
    found = Profile("step", "", "", {"threads": 2}, 500.0, {"step": 0.002}, {1: rate, 2: 500.0})
    assert ("noise" in str(found)) == explained


def test_a_slow_generator_is_named_even_if_it_can_run_only_once():
    found = quick_profile(rf.Loader((slow(row) for row in range(64)), 8), slow)
    assert (found.bottleneck, list(found.trials)) == ("reading", [0])


def test_a_file_stream_is_tried_with_threads(write):
    stream = rf.read_csv(write("a,b\n" + "1.5,2\n" * 500), streaming=True)
    assert list(quick_profile(rf.Loader(stream, 50)).setting) == ["threads"]


def test_the_loader_keeps_its_position_and_the_trace_has_the_stages(tmp_path):
    loader = rf.Loader(numbered(100), 10, shuffle=True)
    quick_profile(loader, slow, trace=tmp_path / "trace.json")
    assert rows_of(loader) == rows_of(rf.Loader(numbered(100), 10, shuffle=True))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"rowfeed.decode", "rowfeed.wait", "rowfeed.step"} <= {event["name"] for event in events}


def test_seconds_must_be_above_zero():
    with pytest.raises(ValueError, match="seconds="):
        rf.profile(rf.Loader(numbered(3)), seconds=0)


def test_an_empty_loader_is_refused():
    with pytest.raises(ValueError, match="no batch"):
        quick_profile(rf.Loader(numbered(3), 10, drop_last=True))


def test_stages_show_in_the_torch_profiler():
    with torch.profiler.profile() as profiler:
        list(rf.Loader(numbered(20).with_transform(abs), 10))
    assert {"rowfeed.wait", "rowfeed.transform"} <= {event.key for event in profiler.key_averages()}


def test_threads_count_by_elapsed_time_and_their_own_rows():
    timings = [Timing("decode", thread, 0, 4, 1, 100) for thread in "ab"]
    timings += [Timing("read", thread, 0, 3, 0, 0) for thread in "ab"] + [Timing("step", "loop", 4, 6, 2, 0)]
    spent = costs(timings, "loop", rows=10)
    assert spent.background == pytest.approx({"reading": 3 / 200, "decoding": 1 / 200})
    assert spent.inline == pytest.approx({"step": 2 / 10})


@pytest.mark.long
def test_a_tokenizer_is_not_taken_for_a_users_transform(tmp_path):
    data = read(tmp_path / "a.jsonl", documents_of([300] * 100)).with_transform(slow)
    fresh, cached = (quick_profile(rf.Loader(one, 8)) for one in (data, data.cache()))
    assert "the tokenizer" in fresh.verdict and ".cache()" in fresh.advice
    assert "your transforms" in cached.verdict
