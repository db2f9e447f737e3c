"""`rowfeed cache`: list and clear the cache folder."""

from datetime import datetime
from typing import Any

import typer

from rowfeed.cli.output import JsonFlag, print_json
from rowfeed.errors import printable
from rowfeed.storage import cache

app = typer.Typer()


@app.callback(invoke_without_command=True)
def cache_command(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List or clear what rowfeed keeps in its cache folder. ROWFEED_CACHE chooses the folder."""
    context.obj = as_json
    if context.invoked_subcommand is None:
        list_entries(context)


@app.command("list")
def list_entries(context: typer.Context, as_json: JsonFlag = False) -> None:
    """Show each entry, the least recently used first. This is the default."""
    entries = cache.entries()
    if as_json or context.obj:
        print_json(_summary("entries", entries))
        return
    if entries:
        _print_table(entries)
    typer.echo(f"{_total(entries)} in {printable(str(cache.cache_folder()))}")


@app.command()
def clear(context: typer.Context, as_json: JsonFlag = False) -> None:
    """Remove every entry that is not in use. Other files in the folder stay."""
    removed = cache.clear()
    if as_json or context.obj:
        print_json(_summary("removed", removed))
    else:
        typer.echo(f"Removed {_total(removed)} from {printable(str(cache.cache_folder()))}")


def _summary(title: str, entries: list[cache.Entry]) -> dict[str, Any]:
    return {
        "folder": cache.cache_folder(),
        "bytes": sum(entry.bytes for entry in entries),
        title: [entry._asdict() for entry in entries],
    }


def _total(entries: list[cache.Entry]) -> str:
    noun = "entry" if len(entries) == 1 else "entries"
    return f"{len(entries):,} {noun} ({_size(sum(entry.bytes for entry in entries))})"


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)


def _print_table(entries: list[cache.Entry]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(
        "kind",
        Column("size", justify="right"),
        "last used",
        Column("from", overflow="fold"),
        box=None,
        pad_edge=False,
    )
    for entry in entries:
        used = f"{datetime.fromtimestamp(entry.modified):%Y-%m-%d %H:%M}"
        table.add_row(entry.kind, _size(entry.bytes), used, printable(entry.about) or "(unfinished)")
    Console(markup=False, emoji=False, highlight=False).print(table)
