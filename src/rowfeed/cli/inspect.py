"""`rowfeed inspect`: what is in a file, and the call that reads it."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from rowfeed.cli.model_flags import DataArgument
from rowfeed.cli.output import JsonFlag, print_json
from rowfeed.cli.reader_flags import one_or_all, with_reader_flags
from rowfeed.errors import printable


@with_reader_flags
def inspect(
    path: DataArgument,
    reader: dict[str, Any],
    row: Annotated[int | None, typer.Option(metavar="N", min=0, help="The chat to show, from 0.")] = None,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the first batch of pictures or clips in a .png.")
    ] = None,
    batch_size: Annotated[int, typer.Option(metavar="N", min=1, max=256, help="Rows on the sheet.")] = 16,
    seed: Annotated[int, typer.Option(metavar="N", help="For the sheet's rows and augmentation.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Show what is in a file, and the call that reads it.

    Bad rows are listed, and then the first is an error, unless --on-error is skip.
    """
    from rowfeed.cli.report.building import build_report
    from rowfeed.cli.report.display import print_report

    draw = None
    if sheet:
        from rowfeed.cli.sheet.saving import check_destination, save_sheet

        check_destination(sheet)
        draw = partial(save_sheet, path=sheet, batch_size=batch_size, seed=seed)
    report, refusal = build_report(one_or_all(path), reader, row, draw)
    if as_json:
        print_json(report | ({"sheet": str(sheet)} if sheet else {}))
    else:
        print_report(report)
        if sheet:
            typer.echo(f"\nDrew the first batch in {printable(str(sheet))}.")
    if refusal:
        raise refusal
