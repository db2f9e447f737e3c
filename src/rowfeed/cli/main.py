"""The `rowfeed` command. Nothing imported here may import torch, or `--help` would wait for it."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from rowfeed import __version__
from rowfeed.cli import cache
from rowfeed.cli.evaluate import evaluate
from rowfeed.cli.inspect import inspect
from rowfeed.cli.output import print_notice
from rowfeed.cli.parsing.command import SectionedCommand
from rowfeed.cli.predict import predict
from rowfeed.cli.profile import profile
from rowfeed.cli.reader_flags import flags_named_in
from rowfeed.cli.train import train

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (inspect, train, evaluate, predict, profile):
    app.command(cls=SectionedCommand)(command)
app.add_typer(cache.app, name="cache")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"rowfeed {__version__}")
        raise typer.Exit


@app.callback()
def rowfeed(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train PyTorch models straight from files too big for memory."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. With `ROWFEED_TRACEBACK=1` an error is raised instead of printed."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows a pipe's encoding lacks the histograms' blocks, and much else.
        sys.stdout.reconfigure(errors="replace")
    with warnings.catch_warnings():
        warnings.showwarning = _print_warning
        try:
            app(arguments, prog_name="rowfeed")
        except Exception as error:
            if os.environ.get("ROWFEED_TRACEBACK"):
                raise
            print_notice(type(error).__name__, _with_flags(str(error), *getattr(error, "__notes__", ())))
            sys.exit(1)


def _with_flags(*lines: str) -> str:
    message = "\n".join(lines)
    flags = flags_named_in(message)
    return f"{message}\nOn the command line: {', '.join(flags)}." if flags else message


def _print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print_notice("Warning", _with_flags(str(message)))
