"""What the commands print: results on standard output, all else on standard error."""

import json
from typing import Annotated, Any

import typer

from rowfeed.errors import printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def print_json(result: dict[str, Any]) -> None:
    """Print strict JSON, which has no NaN or infinity: those become null."""
    strict = json.loads(json.dumps(result, default=_plain), parse_constant=lambda _: None)
    typer.echo(json.dumps(strict))


def print_notice(kind: str, message: str) -> None:
    """Print an error or a warning. Control characters in it are escaped."""
    text = "\n".join(printable(line) for line in message.split("\n"))
    heading = typer.style(f"{kind}:", fg="yellow" if kind == "Warning" else "red", bold=True)
    typer.echo(f"{heading} {text}", err=True)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
