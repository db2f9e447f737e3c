import numpy as np

from tests.command_line import run


def test_profile_reports_the_stages_and_a_setting(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((513, 4), np.float32))
    np.save(tmp_path / "y.npy", np.arange(513) % 2)
    command = ("profile", tmp_path / "x.npy", "--label", tmp_path / "y.npy", "--seconds", "0.1")
    found = run(*command, "--json", "--trace", tmp_path / "trace.json").json
    assert {"reading", "decoding", "step"} <= set(found["stages"])
    assert found["setting"]["threads"] >= 1
    assert (tmp_path / "trace.json").exists()
    text = run(*command, "--no-step").out
    assert "The bottleneck is" in text
    assert "step" not in text
