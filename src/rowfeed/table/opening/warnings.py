"""What a user should hear about a table that did open."""

import numpy as np

from rowfeed.errors import counted, listed, place, printable, quoted
from rowfeed.order.views import RowView
from rowfeed.schema.features.text import LONGEST_TOKEN_BYTES
from rowfeed.schema.infer.labels import lone_classes
from rowfeed.schema.infer.options import ColumnOptions
from rowfeed.schema.infer.roles import (
    FEWEST_TO_JUDGE,
    Role,
    counts_rows,
    doubts,
    looks_like_dates,
    sequences_advice,
    totals_doubts,
)
from rowfeed.schema.schema import Schema
from rowfeed.schema.summaries import TableSummary
from rowfeed.table.table import Table

_SHOWN = 8
_FEW_SLIPS = 2  # more classes with one row show that a sample is too small to have them all


def role_warnings(
    path: str,
    roles: dict[str, Role],
    options: ColumnOptions,
    facts: TableSummary,
    cell_doubts: dict[str, str],
) -> list[str]:
    found = list(cell_doubts.values())[:_SHOWN]
    if len(cell_doubts) > _SHOWN:
        found.append(f"There are such doubts about {listed(list(cell_doubts)[_SHOWN:], _SHOWN)} too.")
    left_out = [name for name in options.candidates if roles[name].kind == "left out"]
    if left_out:
        reasons = [f"{quoted(name)}, as {roles[name].reason}" for name in left_out[:_SHOWN]]
        reasons += [f"{len(left_out) - _SHOWN} more"] * (len(left_out) > _SHOWN)
        texts = [facts[name] for name in left_out if name in facts and facts[name].words.cells]
        dates = ", or give its format in dates=" * any(map(looks_like_dates, texts))
        use = f" To use such a column, name it in features={' or text=' * bool(texts)}{dates}."
        found.append(
            f"{printable(path)}: left out {'; '.join(reasons)}.{sequences_advice(left_out, roles, facts)}"
            f"{use * any(name in facts for name in left_out)} To silence this, name it in drop=."
        )
    texts = [facts[name] for text in options.texts for name in text.columns if name in facts]
    if any(text.words.cells and not text.values for text in texts):
        found.append(
            f"{printable(path)}: every word of the text is over {LONGEST_TOKEN_BYTES} bytes, and so unknown. "
            'Pass tokenizer="char" to read it by character.'
        )
    for name in options.candidates:
        if roles[name].kind == "categorical" and name not in options.categorical and name not in cell_doubts:
            found += doubts(name, facts[name])
        elif roles[name].kind == "left out" and name in facts:
            found += totals_doubts(name, facts[name], "drop")
    return found


def label_warnings(
    schema: Schema, options: ColumnOptions, facts: TableSummary, table: Table, rows: RowView
) -> list[str]:
    if schema.target is None or schema.target.task != "classification" or options.label_type.classes:
        return []
    found, name = [], schema.target.names[0]
    lone = (
        lone_classes(schema.target, facts, schema.spelling) if table.is_whole or not options.classes else []
    )
    if len(lone) > _FEW_SLIPS and not table.is_whole:
        found.append(
            f"A stream knows only the classes of its sample, whose {len(rows):,} rows have "
            f"{len(schema.target.classes):,}. As {len(lone):,} of those came only once, there are likely "
            "more, whose rows will be bad rows. Pass classes= with them all, as in classes=range(1000)."
        )
    elif lone:
        labels, positions = zip(*sorted(lone, key=lambda pair: pair[1])[:3], strict=True)
        places = table.locations(rows.locate(np.array(positions)))
        shown = [
            f"{quoted(label)} ({place(*where, None)})" for label, where in zip(labels, places, strict=True)
        ]
        header = " If the first row is a header, pass skip_rows=." * (len(lone) == 1 and positions[0] == 0)
        found.append(
            f"{'A class has' if len(lone) == 1 else f'{len(lone):,} classes have'} only one row: "
            f"{', '.join(shown)}{', ...' * (len(lone) > 3)}. If that is a slip, pass label_map= to rename it."
            f"{header}"
        )
    label = facts[name]
    expected_changes = label.filled - sum(count**2 for count in label.counts) / max(1, label.filled)
    counters = [name for name in schema.numeric if name not in options.named and counts_rows(facts[name])]
    if counters and expected_changes >= 5 * FEWEST_TO_JUDGE and label.changes < expected_changes / 10:
        found.append(
            f"{listed(counters)} counts the rows, and the rows are sorted by label, so it gives the label "
            "away. Name it in drop=, or in features= to keep it."
        )
    return found


def gap_warning(path: str, schema: Schema, facts: TableSummary) -> str:
    names = [*schema.numeric, *(one.name for one in schema.sequences if one.number)]
    gaps = {name: facts[name].gaps for name in names if facts[name].gaps}
    if not gaps or schema.missing != "mean":
        return ""
    worst = sorted(gaps, key=lambda name: -gaps[name])
    shown = ", ".join(f"{gaps[name]:,} in {quoted(name)}" for name in worst[:_SHOWN])
    return (
        f"{printable(path)}: filled {counted(sum(gaps.values()), 'missing value')} with the column's mean "
        f'({shown}{", ..." * (len(gaps) > _SHOWN)}). Pass missing="mean", "zero", "nan" or "error" to choose.'
    )


def unseen_warning(path: str, schema: Schema, facts: TableSummary) -> str:
    """For a file read with `like=`, whose categories may all be spelled another way."""
    strange = []
    for column in (*schema.categories, *(one.ids for one in schema.sequences if one.ids)):
        seen = facts.get(column.name)
        comparable = seen and seen.values and seen.filled >= FEWEST_TO_JUDGE and not column.all_numbers
        if seen and comparable and set(seen.values).isdisjoint(column.values):
            strange.append(
                f"{quoted(column.name)} has {listed(seen.values, 2)} for {listed(column.values, 2)}"
            )
    if not strange:
        return ""
    return (
        f"{printable(path)}: no category of the training data occurs in some columns, so they are all "
        f"code 0: {'; '.join(strange[:3])}."
    )
