import json
import math
from dataclasses import replace

import pytest
from torch import nn

import rowfeed as rf
from rowfeed.train.metrics import progress
from rowfeed.train.metrics.history import History
from tests.sources import numbered
from tests.training import batched, network, tensors


@pytest.fixture(autouse=True)
def no_terminal(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


def test_plain_lines_say_the_task_and_each_epoch(capsys):
    rf.fit(nn.Linear(3, 2), numbered(50), numbered(10), epochs=2)
    task, *epochs = capsys.readouterr().out.split("\n")[:-1]
    assert task.startswith('Task: classification of "y" into 2 classes (0, 1).')
    assert [line[:15] for line in epochs] == ["Epoch 1/2  loss", "Epoch 2/2  loss"]
    assert all("val_accuracy" in line and "rows/s" in line and line.isprintable() for line in epochs)


def test_a_task_that_the_labels_imply_is_printed_too(capsys):
    rf.fit(network(), batched(*tensors()))
    assert capsys.readouterr().out.startswith("Task: regression.")
    rf.fit(network(), batched(*tensors()), verbose=False)
    assert capsys.readouterr() == ("", "")


def test_a_long_epoch_gets_lines_with_the_time_left(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PLAIN_INTERVAL", -1)
    rf.fit(network(), batched(*tensors()))
    assert capsys.readouterr().out.split("\n")[1].endswith(" left")


def test_a_terminal_gets_a_bar_and_its_cursor_back(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    rf.fit(network(), batched(*tensors()))
    shown = capsys.readouterr().out
    assert "━" in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")


def test_a_files_text_cannot_drive_the_terminal(capsys):
    data = numbered(10).origin
    target = replace(data.decoder.schema.target, classes=("\x1b[2J", "[red]"))
    data = rf.Dataset(replace(data, decoder=data.decoder.of([data.decoder.schema.tabular, target])))
    rf.fit(nn.Linear(3, 2), data)
    assert r'("\x1b[2J", "[red]")' in capsys.readouterr().out


def test_numbers_and_times_read_well():
    values = [0, 0.12345, 3.14159, 52_345.6, 2.7e9, 1.234e-5, math.nan]
    texts = ["0.0000", "0.1235", "3.142", "52,346", "2.70e+09", "1.23e-05", "nan"]
    assert list(map(progress.figure_text, values)) == texts
    assert list(map(progress.duration_text, [0.44, 42, 125, 7500])) == ["0.4s", "42s", "2m05s", "2h05m"]


def test_history_fills_gaps_and_writes_strict_json():
    history = History()
    history.record({"epoch": 1, "loss": 2.0})
    history.record({"epoch": 2, "late": 1.0})
    assert json.loads(history.to_json()) == {"epoch": [1, 2], "loss": [2, None], "late": [None, 1]}


def test_the_plot_has_both_curves_of_each_figure(tmp_path):
    batches = batched(*tensors(classes=2))
    history = rf.fit(network(2), batches, batches, epochs=3)
    figure = history.plot(tmp_path / "curves.png")
    assert [axes.get_title() for axes in figure.axes] == ["loss", "accuracy"]
    assert [list(line.get_ydata()) for line in figure.axes[0].lines] == [history["loss"], history["val_loss"]]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
