"""A report on a terminal."""

import math
import re
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from rowfeed.cli.report.bars import CLASSES_SHOWN, bar_chart, plain_table
from rowfeed.cli.report.chat_display import print_chat
from rowfeed.cli.report.media_display import container_line, media_lines
from rowfeed.errors import counted, listed, place, printable, quoted

Section = dict[str, Any]

_BLOCKS = " ▁▂▃▄▅▆▇█"
_COLUMNS_SHOWN = 60
_ROLE_STYLES = {"label": "bold green", "left out": "yellow"}
_WITHOUT_LABELS = ("chat", "tokens")
_OF_MEDIA, _MEDIA_ROLES = ("images", "audio"), {"image", "audio"}
_ORDERS = {
    "sorted": "The rows are sorted by label, so train with shuffle=True.",
    "nearly sorted": "The rows are nearly sorted by label, so train with shuffle=True.",
    "mixed": "The rows are not sorted by label.",
}


def print_report(report: Section) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    for section in (_heading, _columns, _added, media_lines, _lengths, _label, _windows, _bad_rows, _notes):
        if section is _lengths and "chat" in report:
            print_chat(report, console)
        if parts := list(section(report)):
            for part in parts:
                console.print(part)
            console.print()
    # The terminal wraps this, so that it is still one line when pasted.
    console.print(f"data = {report['call']}", style="cyan", soft_wrap=True)


def _heading(report: Section) -> Iterator[Any]:
    rows = "a stream, judged from a sample" if report["rows"] is None else counted(report["rows"], "row")
    yield Text.assemble((printable(report["name"]), "bold"), f": {report['format']}, {rows}")
    if container := report.get("container"):
        yield container_line(container)
    if dialect := report["dialect"]:
        yield ", ".join(f"{option}={value!r}" for option, value in dialect.items())
    if where := report.get("where"):
        kept = "rows" if where["kept"] is None else f"{where['kept']:,} of {counted(where['of'], 'row')}"
        yield f"Keeping {kept} where {printable(where['condition'])}"
    if arrays := report["arrays"]:
        yield "Arrays: " + ", ".join(f"{quoted(key)} {shape}" for key, shape in arrays.items())


def _columns(report: Section) -> Iterator[Any]:
    columns = report["columns"]
    if report["format"] in _WITHOUT_LABELS:
        yield "Columns: " + ", ".join(f"{quoted(one['name'])} as {one['role']}" for one in columns)
        return
    kept = set(sorted(range(len(columns)), key=lambda k: columns[k]["role"] == "numeric")[:_COLUMNS_SHOWN])
    table = plain_table(
        Column("column", max_width=28, overflow="fold"),
        Column("role", no_wrap=True),
        Column("gaps", justify="right", no_wrap=True),
        Column("histogram", no_wrap=True, style="cyan"),
        Column("values", ratio=1),
        expand=True,
    )
    for column in (columns[index] for index in sorted(kept)):
        table.add_row(
            printable(column["name"]),
            Text(column["role"], _ROLE_STYLES.get(column["role"], "")),
            f"{column['gaps']:,}" if column.get("gaps") else "",
            _sparkline(column.get("histogram", [])),
            _values(column),
        )
    yield table
    if len(kept) < len(columns):
        yield f"{counted(len(columns) - len(kept), 'more column')}: --json has them all."
    if any(column.get("sampled") for column in columns):
        yield Text("* in a sample", "dim")


def _added(report: Section) -> Iterator[Any]:
    for join in report.get("joins", ()):
        names = [one["name"] for one in report["columns"] if one.get("joined") == join["table"]]
        unmatched = (
            "" if join["unmatched"] is None else f", with no match for {counted(join['unmatched'], 'row')}"
        )
        joined = f"Joined from {printable(join['table'])} on {listed(join['on'])}{unmatched}"
        yield f"{joined}: {listed(names)}" if names else joined
    for column in report["columns"]:
        if "derived" in column:
            yield f"Derived {quoted(column['name'])} = {printable(column['derived'])}"


def _windows(report: Section) -> Iterator[Any]:
    if windows := report.get("windows"):
        series = f" over {windows['series_count']:,} series" if windows["series"] else ""
        yield Text.assemble(
            (counted(windows["count"], "window"), "bold"),
            f"{series}: {windows['past']:,} past and {windows['future']:,} future rows, with the step "
            f"{windows['step']} and the stride {windows['stride']:,}.",
        )
        yield f"The past has {listed(windows['past_columns'])}."
        if windows["known_columns"]:
            yield f"Known of the future: {listed(windows['known_columns'])}."


def _lengths(report: Section) -> Iterator[Any]:
    for spread in report.get("lengths", ()):
        of = "" if report["format"] in _WITHOUT_LABELS else f" of {listed(spread['columns'])}"
        of += " of the longer side" * (len(report.get("chat", {}).get("sides", ())) > 1)
        rows = f"a sample of {counted(spread['rows'], 'row')}" if spread["sampled"] else "all"
        yield Text.assemble((f"Lengths{of}", "bold"), f": {counted(spread['tokens'], 'token')} in {rows}")
        if spread["flat"]:
            yield "Each file is one document. Pass --eos with the id that ends documents."
        else:
            yield from _spread(spread)
    if blocks := report.get("blocks"):
        yield f"Packed into {counted(blocks['count'], 'block')} of {counted(blocks['length'], 'token')}."


def _spread(spread: Section) -> Iterator[Any]:
    yield "The shortest has {min:,}, the longest {max:,}, and the mean is {mean:,.0f}.".format_map(spread)
    yield (
        ", ".join(f"{share}% have up to {length:,}" for share, length in spread["percentiles"].items()) + "."
    )
    if count := spread["at_limit"]:
        yield f"{count:,} reach the limit of {spread['limit']:,}, where longer ones are cut."
    if len(bins := spread["histogram"]) > 1:
        names = (f"{one['from']:,}" + f" to {one['to']:,}" * (one["to"] > one["from"]) for one in bins)
        yield _bars(
            "tokens", [(name, one["rows"]) for name, one in zip(names, bins, strict=True)], spread["rows"]
        )


def _values(column: Section) -> str | Text:
    if "reason" in column:
        return printable(column["reason"])
    if "distinct" in column:
        if column.get("hashed"):
            return f"about {column['distinct']:,}, hashed"
        count, commonest = counted(column["distinct"], "value"), column["commonest"]
        return (
            Text(f"{count}: {listed(commonest)}", no_wrap=True, overflow="ellipsis") if commonest else count
        )
    facts = [f"{column['dtype']}{list(column['shape'])}"] if "dtype" in column else []
    facts += [column["type"]] if "type" in column else []
    if "min" in column:
        unit = f" {column['unit']}" if "unit" in column else ""
        low, high = column["min"], column["max"]
        span = f"always {_figure(low)}" if low == high else f"{_figure(low)} to {_figure(high)}"
        facts.append(f"{span}{unit}{'*' * ('sampled' in column)}")
        if column.get("vocab_size"):
            facts.append(f"{column.get('tokenizer', 'a')} vocabulary of {column['vocab_size']:,}")
        elif column["role"] != "date" and low != high:
            is_noise = abs(column["mean"]) < 1e-6 * -low
            is_length = bool(unit) and column["role"] not in _MEDIA_ROLES
            facts.append(f"mean {'length ' * is_length}{_figure(0 if is_noise else column['mean'])}")
    facts += [f"shared with {quoted(column['shares'])}"] if column.get("shares") else []
    facts += [f"in the pair {listed(column['pair'])}"] if "pair" in column else []
    facts += [f"as {quoted(column['key'])}"] if "key" in column else []
    return ", ".join(facts)


def _label(report: Section) -> Iterator[Any]:
    label, classes = report["label"], report["classes"]
    if report["format"] in _WITHOUT_LABELS or "blocks" in report:
        return
    if any(column["role"] in ("raw", "target text", "mask") for column in report["columns"]):
        return
    if label is None:
        are_files = (
            report["format"] in _OF_MEDIA and {one["role"] for one in report["columns"]} <= _MEDIA_ROLES
        )
        yield f"No label: {'put each class in a folder' if are_files else 'name one with --label'}."
        return
    task = f"{report['task']}, {len(classes):,} classes" if len(classes) > 1 else report["task"]
    yield Text.assemble(
        (f"Label {listed(label if isinstance(label, list) else [label], 6)}", "bold"), f": {task}"
    )
    if classes and report["rows"] is None:
        yield listed([entry["label"] for entry in classes])
    elif classes:
        yield from _class_counts(classes, report["rows"])
    if report["label_order"]:
        yield _ORDERS[report["label_order"]]


def _class_counts(classes: list[Section], total: int) -> Iterator[Any]:
    if len(classes) > CLASSES_SHOWN:
        classes = sorted(classes, key=lambda entry: -entry["rows"])
    yield _bars("class", [(str(entry["label"]), entry["rows"]) for entry in classes[:CLASSES_SHOWN]], total)
    if rest := classes[CLASSES_SHOWN:]:
        yield f"and {len(rest):,} more, the rarest with {counted(rest[-1]['rows'], 'row')}."


def _bars(title: str, counts: list[tuple[str, int]], total: int) -> Table:
    bars = [(name, rows, [f"{rows:,}", f"{rows / total:.1%}"]) for name, rows in counts]
    return bar_chart([title, "rows", "share"], bars)


def _bad_rows(report: Section) -> Iterator[Any]:
    count, first = report["bad_row_count"], report["bad_rows"]
    if count is None:
        can_check = "media" in report and report["rows"] is not None
        yield f"Not every row was checked{': --on-error skip does that' * can_check}."
        return
    yield Text(f"{counted(count, 'bad row')}, not counted above:", "bold red") if count else "No bad rows."
    points = []
    for row in first:
        path = None if row["path"] == report["name"] else row["path"]
        points.append(f"{place(path, row['line'], row['row'], row['column'])}: {row['reason']}")
    if points:
        yield _bulleted(points + [f"and {count - len(first):,} more"] * (count > len(first)))


def _notes(report: Section) -> Iterator[Any]:
    notes = [
        f"Column {quoted(column['name'])} has values that differ only by case or punctuation: "
        f"{'; '.join(listed(group, 4) for group in column['lookalikes'])}."
        for column in report["columns"]
        if column.get("lookalikes")
    ]
    for marker in {column.get("suspected_marker") for column in report["columns"]} - {None}:
        names = [column["name"] for column in report["columns"] if column.get("suspected_marker") == marker]
        notes.append(
            f"{marker} is frequent in {listed(names, 4)}, and far from the other values. "
            f"If it marks gaps, pass na_values=[{marker}]."
        )
    notes += [warning.removeprefix(f"{report['name']}: ") for warning in report["warnings"]]
    if notes:
        yield Text("Notes", "bold yellow")
        yield _bulleted(
            [re.sub(r"^[a-z]+(?=,? )", lambda word: word[0].capitalize(), note) for note in notes]
        )


def _bulleted(points: list[str]) -> Table:
    grid = Table.grid(Column(), Column(overflow="fold"), padding=(0, 1))
    for point in points:
        grid.add_row("-", printable(point.replace("\n", " ")))
    return grid


def _sparkline(counts: list[int]) -> str:
    """A bin that is not empty always shows."""
    most = max([1, *counts])
    return "".join(_BLOCKS[math.ceil((len(_BLOCKS) - 1) * count / most)] for count in counts)


def _figure(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if 9999.5 <= abs(value) < 1e12 else f"{value:.4g}"
