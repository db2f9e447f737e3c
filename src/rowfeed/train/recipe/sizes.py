"""The sizes of a table's model and of a run, by the size of the data."""

import math
from typing import Any, NamedTuple

from rowfeed.data.dataset import Dataset
from rowfeed.schema.schema import Schema
from rowfeed.train.loop.given import schema_of, source_of
from rowfeed.train.recipe.survey import Survey

_EPOCHS = 10
_UNHURRIED_STEPS = 300


class _Tier(NamedTuple):
    below: float  # rows
    members: int
    width: int
    dropout: float
    learning_rate: float
    least_batch: int = 64
    steps: int = 3000  # at most, unless the fewest epochs take more
    most_epochs: int = 60
    patient_steps: int = 600


# Members and dropout guard against noise. With more rows, their time is better spent on width.
_TIERS = (
    _Tier(1000, members=16, width=64, dropout=0.3, learning_rate=4e-3, least_batch=16, steps=500),
    _Tier(
        10_000, members=8, width=128, dropout=0.15, learning_rate=7e-3, most_epochs=150, patient_steps=1200
    ),
    _Tier(200_000, members=4, width=160, dropout=0.1, learning_rate=6e-3),
    _Tier(math.inf, members=2, width=192, dropout=0.05, learning_rate=6e-3),
)


class Run(NamedTuple):
    """The defaults of these options."""

    batch_size: int
    epochs: int
    patience: int
    learning_rate: float


def ensemble_sizes(rows: int, features: int) -> dict[str, Any]:
    tier = _tier(rows)
    return {
        "members": tier.members,
        "hidden": [tier.width] * 2,
        "dropout": tier.dropout,
        "bins": _between(2, min(rows // 60, 16_384 // max(1, features)), 48),
        "knots": _between(2, rows // 8, 1024),
        "number_width": _between(1, 256 // max(1, features), 8),
    }


def ensemble_run(survey: Survey) -> Run:
    """A small table gets many epochs, to have enough updates. A large one has enough in a few."""
    tier = _tier(survey.rows)
    size = _between(tier.least_batch, _for_a_hundred_steps(survey.rows), 1024)
    steps = math.ceil(survey.rows / size)
    patience = _between(3, math.ceil(tier.patient_steps / steps), tier.most_epochs // 3)
    if not survey.is_counted:
        return Run(256, _EPOCHS, patience, tier.learning_rate)
    fewest = _between(2, 10_000_000 // survey.rows, 8)
    epochs = _between(fewest, math.ceil(tier.steps / steps), tier.most_epochs)
    return Run(size, epochs, patience, tier.learning_rate)


def haste(steps: int) -> float:
    """A factor for an ensemble's learning rate, in a run that has too few steps for the usual one."""
    return min(4, max(1, _UNHURRIED_STEPS / steps)) if steps else 1


def plain_run(data: object) -> Run:
    """For `models.default`. Runs that release 0.1 started go on with these, so they must stay."""
    schema, source = schema_of(data) or Schema(), source_of(data)
    if not (size := small_batch_size(schema)):
        most = 32 if schema.image else 128 if schema.array else 1024
        is_sized = isinstance(source, Dataset)
        size = (
            _between(16, _for_a_hundred_steps(len(source)), most) if is_sized else 32 if schema.image else 256
        )
    rate = 1e-3 if (schema.media_columns or schema.array) and not schema.mask else 3e-3
    return Run(size, _EPOCHS, _EPOCHS, rate)


def small_batch_size(schema: Schema) -> int | None:
    """For masks and clips, of which each row takes much of the model's memory."""
    return 8 if schema.mask else 16 if schema.audio else None


def _tier(rows: int) -> _Tier:
    return next(tier for tier in _TIERS if rows < tier.below)


def _for_a_hundred_steps(rows: int) -> int:
    return 1 << int(math.log2(max(1, rows / 100)))


def _between(least: int, value: int, most: int) -> int:
    return max(least, min(value, most))
