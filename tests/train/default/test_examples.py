"""The examples that train the default model on raw files reach what they claim."""

import re
import runpy
import sys
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.filterwarnings("ignore::rowfeed.DataWarning")


@pytest.fixture
def printed(monkeypatch, capsys):
    def output_of(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with torch.random.fork_rng():
            runpy.run_path(str(Path(__file__).parents[3] / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return output_of


@pytest.mark.long
def test_clicks_are_learnt_from_the_history(printed):
    text = printed("clicks.py")
    unseen, seen = map(int, re.findall(r"(\d+)%", text))
    assert float(re.search(r"AUC is (0\.\d+)", text)[1]) > 0.8
    assert seen > unseen + 25


@pytest.mark.long
def test_the_forecast_of_air_quality_beats_the_last_value(printed, real_data):
    text = printed("forecast.py", real_data / "air-quality" / "AirQualityUCI.csv")
    last_value, model = map(float, re.findall(r"rmse ([\d.]+)", text))
    assert model < 0.75 * last_value
