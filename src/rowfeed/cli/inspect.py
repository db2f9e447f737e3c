"""`rowfeed inspect`: what is in a file, and the call that reads it."""

from typing import Annotated, Any

import typer

from rowfeed.cli.model_flags import DataArgument
from rowfeed.cli.output import JsonFlag, print_json
from rowfeed.cli.reader_flags import one_or_all, with_reader_flags


@with_reader_flags
def inspect(
    path: DataArgument,
    reader: dict[str, Any],
    row: Annotated[int | None, typer.Option(metavar="N", min=0, help="The chat to show, from 0.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what is in a file, and the call that reads it.

    Bad rows are listed, and then the first is an error, unless --on-error is skip.
    """
    from rowfeed.cli.report.building import build_report
    from rowfeed.cli.report.display import print_report

    report, refusal = build_report(one_or_all(path), reader, row)
    if as_json:
        print_json(report)
    else:
        print_report(report)
    if refusal:
        raise refusal
