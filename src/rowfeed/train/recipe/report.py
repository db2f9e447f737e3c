"""What `models.train` says of the model that it made."""

from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from rowfeed.errors import counted, listed, printable, quoted, warn
from rowfeed.loader.delivery.counting import count_rows
from rowfeed.schema.schema import Schema
from rowfeed.train.changed.sampling import is_pair, rows_to_sample, sampled
from rowfeed.train.evaluate import evaluate
from rowfeed.train.loop.given import is_used_up
from rowfeed.train.metrics.history import History
from rowfeed.train.metrics.progress import figure_text
from rowfeed.train.networks import Ensemble
from rowfeed.train.recipe.columns import columns_of, explained_alone, importance
from rowfeed.train.recipe.guesses import Guess, constant_guess
from rowfeed.train.recipe.survey import Survey
from rowfeed.train.recipe.tables import schema_of_batches

_LEAKING = 0.95  # of the label's variation
_HARDLY_BETTER = 0.99  # of the guess's loss
_NAMED_COLUMNS = 5
_BATCH_SIZE = 256


@dataclass
class Report:
    """The `figures` of the weights from `epoch`, and those of a trivial `guess` as the `baseline`.

    They are over `measured_on`. `importance` has the rise in loss when a column is shuffled, and `leaks` the
    columns that give the label away.
    """

    epoch: int
    measured_on: str = "the validation data"
    figures: dict[str, float] = field(default_factory=dict)
    guess: str | None = None
    baseline: dict[str, float] = field(default_factory=dict)
    importance: dict[str, float] = field(default_factory=dict)
    leaks: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        rows = [["", *map(printable, self.figures)], ["the model", *self._cells(self.figures)]]
        if self.guess:
            rows.append([f"guessing {self.guess}", *self._cells(self.baseline)])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        table = ("  ".join(["", name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
        heading = f"Kept the weights of epoch {self.epoch}."
        lines = [f"{heading} On {self.measured_on}:", *table] if self.figures else [heading]
        rises = {name: rise for name, rise in self.importance.items() if rise > 0}
        if self.guess and self.figures["loss"] >= _HARDLY_BETTER * self.baseline["loss"]:
            lines.append("The model's loss is little or no better than the guess's.")
        elif rises:
            total = sum(rises.values())
            named = [
                f"{quoted(name)} {rise / total:.0%}" for name, rise in rises.items() if rise >= total / 200
            ]
            lines.append(f"The columns that mattered most: {', '.join(named[:_NAMED_COLUMNS])}.")
        return "\n".join(lines)

    def _cells(self, figures: dict[str, float]) -> list[str]:
        """The mean's R² is about 0, which an exponent would hide."""
        return [
            f"{figures[name]:z.4f}" if name == "r2" else figure_text(figures[name]) for name in self.figures
        ]


def report_on(
    model: Any,
    train: Any,
    val: Any,
    history: History,
    epoch: int,
    *,
    guess: Guess | None,
    survey: Survey | None,
    is_balanced: bool,
    **measuring: Any,
) -> Report:
    """`measuring` has options for `evaluate`. All ranks call this together, and get the same report."""
    report, data = Report(epoch), val
    trained_on = cache(partial(_some_batches, train))
    if val is None:
        data, measuring["steps"] = trained_on(), None
        if not data:
            return report
        report.measured_on = f"{counted(sum(map(count_rows, data)), 'row')} that it was trained on"
    if is_used_up(data):
        kept = {name: values[epoch - 1] for name, values in history.items() if name.startswith("val_")}
        report.figures = {name.removeprefix("val_"): value for name, value in kept.items()}
    else:
        report.figures = evaluate(model, data, **measuring)
        if guess is None:
            labels = [(survey.y, survey.w)] if survey else [one[1:] for one in trained_on() if is_pair(one)]
            guess = constant_guess(model, labels, is_balanced=is_balanced)
        if guess:
            report.guess, report.baseline = guess.words, evaluate(guess.model, data, **measuring)
    if survey and isinstance(model, Ensemble):
        _add_columns(report, model, _some_batches(val) or trained_on(), schema_of_batches(train), survey)
    return report


def _add_columns(report: Report, model: Ensemble, batches: list[Any], schema: Schema, survey: Survey) -> None:
    columns = columns_of(model, schema)
    if len(columns) > 1:
        report.importance = importance(model, batches, columns)
        alone = explained_alone(columns, survey)
        report.leaks = [column.name for column, share in alone.items() if share >= _LEAKING]


def warn_of_leaks(report: Report) -> None:
    if leaks := report.leaks:
        subject = f"The column {listed(leaks)} gives" if len(leaks) == 1 else f"Each of {listed(leaks)} gives"
        warn(
            f"{subject} the label away: it tells nearly all of it by itself. Unless it will be known, and as "
            "telling, when you predict, this score is too good. Leave it out with drop= (--drop), or if it "
            "is a time or a group, split the data by it."
        )


def _some_batches(data: Any) -> list[Any]:
    if data is None:
        return []
    with sampled(data, rows := rows_to_sample(data), min(rows, _BATCH_SIZE)) as batches:
        return list(batches)
