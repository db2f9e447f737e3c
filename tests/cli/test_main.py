import subprocess
import sys
import warnings

import numpy as np
import pytest
import typer

import rowfeed
from rowfeed.cli import main as entry
from rowfeed.cli.output import print_json
from rowfeed.errors import DataError, warn
from tests.command_line import run


@pytest.fixture
def run_as_command(monkeypatch):
    def run_function(function):
        app = typer.Typer()
        app.command()(function)
        monkeypatch.setattr(entry, "app", app)
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)
        return run()

    return run_function


@pytest.mark.long
@pytest.mark.parametrize("command", [[], *([c.callback.__name__] for c in entry.app.registered_commands)])
def test_help_imports_no_heavy_library(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rowfeed", *command, "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.startswith("Usage: rowfeed")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "pyarrow", "matplotlib"}


def test_version():
    assert run("--version").out == f"rowfeed {rowfeed.__version__}\n"


def test_an_error_is_a_message_that_names_the_flags(run_as_command):
    def fail():
        raise DataError('expected a number. Pass na_values=["x"], or on_error="skip".', path="a.csv", line=3)

    code, out, err = run_as_command(fail)
    assert (code, out) == (1, "")
    assert err.splitlines() == [
        'DataError: a.csv, line 3: expected a number. Pass na_values=["x"], or on_error="skip".',
        "On the command line: --na-values, --on-error.",
    ]


def test_a_message_cannot_drive_the_terminal(run_as_command):
    def fail():
        raise OSError("bad\x1b]0;title\x07")

    assert run_as_command(fail).err == "OSError: bad\\x1b]0;title\\x07\n"


def test_a_traceback_can_be_had(run_as_command, monkeypatch):
    monkeypatch.setenv("ROWFEED_TRACEBACK", "1")
    with pytest.raises(ZeroDivisionError):
        run_as_command(lambda: 1 / 0)


def test_warnings_stay_out_of_the_json(run_as_command):
    def report():
        warn("3 gaps were filled.")
        print_json({"loss": float("nan"), "rows": np.int64(2), "range": np.array([-np.inf, 1.5])})

    shower = warnings.showwarning
    outcome = run_as_command(report)
    assert outcome.json == {"loss": None, "rows": 2, "range": [None, 1.5]}
    assert outcome.err == "Warning: 3 gaps were filled.\n"
    assert warnings.showwarning is shower
