"""From a table's numbers and times to what dense layers learn well from."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rowfeed.train.architectures.network import softened

_YEAR = 365.2425
_ROUNDING = 2.0**-21  # a few of a float32's last places
_SECOND = 1 / 86_400
# Adam moves all weights alike. A row moves many of a curve's, and few rows move each of a timeline's.
_CURVE_PACE = 0.5
_TIMELINE_PACE = 5.0


class Calendar(nn.Module):
    """Adds the hour, the weekday and the day of the year of each of these `columns`.

    A time in a batch is `(days since 1970 - first_day - first_part) / days_a_unit`.
    """

    PARTS = 3

    days_a_unit: Tensor
    first_day: Tensor  # whole, as float32 has too few digits for days since 1970 and their hours
    first_part: Tensor

    def __init__(self, columns: Sequence[int]) -> None:
        super().__init__()
        self.columns = list(columns)
        self.register_buffer("days_a_unit", torch.ones(len(columns)))
        self.register_buffer("first_day", torch.zeros(len(columns), dtype=torch.int64))
        self.register_buffer("first_part", torch.zeros(len(columns)))

    def forward(self, numbers: Tensor) -> Tensor:
        if not self.columns:
            return numbers
        days = torch.addcmul(self.first_part, numbers[:, self.columns].nan_to_num(), self.days_a_unit)
        days = days + days.abs() * _ROUNDING + _SECOND  # or a rounded midnight may fall on the day before
        whole = days.floor()
        day = whole.long() + self.first_day
        hour = ((days - whole) * 96).floor() / 4  # by quarters, which hides the rounding
        parts = hour, (day + 3) % 7, (day % _YEAR).floor()
        return torch.cat([numbers, *(part.to(numbers.dtype) for part in parts)], 1)


class BinnedNumbers(nn.Module):
    """`width` values for each number: a line, plus a curve that may bend at each of its quantiles.

    A gap, which is the column's `filler` or is not finite, has a vector of its own.
    """

    starts: Tensor
    slopes: Tensor  # of each bin, 1 over its width; 0 for a bin that the column does not need
    center: Tensor
    scale: Tensor
    filler: Tensor

    def __init__(self, columns: int, bins: int, width: int, dropout: float) -> None:
        super().__init__()
        for name in ("starts", "slopes"):
            self.register_buffer(name, torch.zeros(columns, bins))
        self.register_buffer("center", torch.zeros(columns))
        self.register_buffer("scale", torch.zeros(columns))
        self.register_buffer("filler", torch.full((columns,), torch.inf))
        self.line = nn.Parameter(torch.empty(columns, width).uniform_(-1, 1))
        # From zero, so that a small table bends the line only as far as it has reason to.
        self.curve = nn.Parameter(torch.zeros(columns, bins + 1, width))
        self.dropout = nn.Dropout1d(dropout)

    def forward(self, numbers: Tensor) -> Tensor:
        is_known = numbers.isfinite()
        is_gap = ~is_known | (numbers == self.filler)
        numbers = numbers.where(is_known, self.center)
        line = softened((numbers - self.center) * self.scale)
        filled = torch.cat([self._filled(numbers) - self._filled(self.center), is_gap.unsqueeze(2)], 2)
        curve = self.dropout(torch.einsum("bcn,cnw->bcw", filled, self.curve))
        return torch.addcmul(curve * _CURVE_PACE, line.unsqueeze(2), self.line).flatten(1)

    def _filled(self, numbers: Tensor) -> Tensor:
        """For each bin, the share of it that lies below the number."""
        return ((numbers.unsqueeze(-1) - self.starts) * self.slopes).clamp(0, 1)


class Timeline(nn.Module):
    """What was particular to a short stretch of time, such as a storm: a vector at each of many `knots`.

    Between two knots it is interpolated. Before and after them it is zero, as on an ordinary day.
    """

    knots: Tensor  # rising, and then infinite where a column needs fewer

    def __init__(self, columns: int, knots: int, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("knots", torch.full((columns, knots), torch.inf))
        self.vectors = nn.Parameter(torch.zeros(columns, knots, width))
        self.dropout = nn.Dropout1d(dropout)

    def forward(self, times: Tensor) -> Tensor:
        times = times.T.nan_to_num().contiguous()
        after = torch.searchsorted(self.knots, times).clamp(1, self.knots.shape[1] - 1)
        start, end = self.knots.gather(1, after - 1), self.knots.gather(1, after)
        is_within = (start <= times) & (times <= end) & end.isfinite()
        share = ((times - start) / (end - start)).where(is_within, 0).unsqueeze(2)
        first, second = (self.vectors.take_along_dim(place.unsqueeze(2), 1) for place in (after - 1, after))
        vectors = torch.lerp(first, second, share) * is_within.unsqueeze(2)
        kept: Tensor = self.dropout(vectors.transpose(0, 1))
        return kept.flatten(1) * _TIMELINE_PACE
