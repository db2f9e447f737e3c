"""`rowfeed predict`: a saved model's predictions for a file."""

import shlex
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import rowfeed
from rowfeed.cli.flag_values import names
from rowfeed.cli.model_flags import BatchSizeFlag, DataArgument, DeviceFlag, ModelArgument, load_model
from rowfeed.cli.output import JsonFlag, print_json
from rowfeed.cli.reader_flags import open_data, options_of, reader_call, with_reader_flags
from rowfeed.errors import DataWarning, counted, printable

_OF_LABELS = ("label", "mask", "text_target", "task", "classes", "label_map", "ignore_index")
_USUAL_NAMES = ("path", "file_name", "filename", "file", "id")  # since stored bytes may have no path


@with_reader_flags
def predict(
    folder: ModelArgument,
    path: DataArgument,
    reader: dict[str, Any],
    out: Annotated[
        Path,
        typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file to write, or a folder for masks."),
    ],
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Input columns to copy, such as an id."),
    ] = None,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add one for each class.")] = False,
    forecast: Annotated[
        bool, typer.Option("--forecast", help="For windows, only the future after each series' last label.")
    ] = False,
    plans: Annotated[
        str | None, typer.Option(metavar="FILE", help="For --forecast, the future of the --known columns.")
    ] = None,
    escape_formulas: Annotated[
        bool, typer.Option(help="In CSV, put ' before text that a spreadsheet would run.")
    ] = True,
    batch_size: BatchSizeFlag = None,
    device: DeviceFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a trained model's prediction for each row of a file, or each future step of its windows."""
    from rowfeed.train.loop.given import future_of
    from rowfeed.train.loop.ranks import is_leader
    from rowfeed.train.output.masks import places_for_masks

    model, schema = load_model(folder, device)
    future, forecast = future_of(schema), forecast or plans is not None
    if forecast and not future:
        raise ValueError("--forecast needs a model that was trained on windows, with --past and --future.")
    with warnings.catch_warnings():
        if forecast:  # which uses none of the labelled windows
            warnings.filterwarnings(
                "ignore", ".* They are left out, and .* windows? can be used", DataWarning
            )
        data = open_data(path, reader, like=schema) if future else _open_inputs(path, reader, schema)
    data = data.forecast(plans) if forecast else data
    rowfeed.predict(
        model,
        data,
        out=out,
        keep=names(keep or []),
        probabilities=probabilities,
        escape_formulas=escape_formulas,
        batch_size=batch_size,
    )
    origin = data.origin if isinstance(data, rowfeed.Dataset) else None
    rows, blank = (len(origin.table.kept), len(origin.skipped)) if origin else (None, None)
    if future:
        rows, blank = len(data) * future, 0
    if is_leader() and as_json:
        print_json({"out": str(out), "rows": rows, "skipped": blank})
    elif is_leader():
        skipped = f", {blank:,} of them blank for skipped rows" if blank else ""
        typer.echo(f"Wrote {'the predictions' if rows is None else counted(rows, 'row')} to {out}{skipped}.")
        if not keep and (naming := _naming_columns(data, schema)):
            typer.echo(f"To name each row's file, pass --keep {shlex.quote(printable(','.join(naming)))}.")
        if schema.mask:
            typer.echo("The masks are PNG files, which {} lists, in {}.".format(*places_for_masks(out)))
        if future and data.schema.target:
            typer.echo("They are of every window in the data. For the steps after its end, pass --forecast.")


def _naming_columns(data: Any, trained: "rowfeed.Schema") -> list[str]:
    """Those that say which picture or clip a row is: a sample's key, a file's name, or its path."""
    from rowfeed.cli.report.sampling import rows_at_hand
    from rowfeed.formats.media.table import PATH
    from rowfeed.formats.tar.columns import KEY

    features = [feature for feature in (data.schema.image, data.schema.audio) if feature]
    if not features or (sample := rows_at_hand(data)) is None:
        return []
    table, positions, found = sample.origin.table, sample.origin.decoder.positions, list[str]()
    for name in (table.column_names.names[positions[feature.name]] for feature in features):
        if name == PATH or table.columns[name].stored != "object":
            found.append(name)
        else:
            found += [KEY] if KEY in table.columns else [f"{name}.path", *_USUAL_NAMES]
    predicted = trained.target.names if trained.target else ()
    return [name for name in dict.fromkeys(found) if name in table.columns and name not in predicted]


def _open_inputs(path: list[str], reader: dict[str, Any], schema: "rowfeed.Schema") -> Any:
    """The data without its labels, if it has any: a placeholder there must not make a row bad."""
    from rowfeed.data.streams.dataset_rows import DatasetRows

    if schema.array:
        return open_data(path, reader, like=schema.without_label())
    if schema.media_columns:
        flags = {name: value for name, value in reader.items() if name not in _OF_LABELS}
        if schema.mask:  # whose column could be taken for that of the pictures
            flags["drop"] = [*reader.get("drop", ()), reader.get("mask", schema.mask.name)]
        data = open_data(path, flags, like=schema.without_label())
        # The stream of a folder knows no paths, and its rows are counted already.
        return data.source.data if isinstance(data.source, DatasetRows) else data
    if schema.target and "drop" in options_of(reader_call(path, reader, schema)[0]):
        reader = reader | {"drop": list(schema.target.names)}
    return open_data(path, reader, like=schema)
