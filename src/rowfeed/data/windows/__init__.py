"""Windows of time over the rows of a table, for forecasting."""

from rowfeed.data.windows.dataset import WindowDataset
from rowfeed.data.windows.making import like_windows

__all__ = ["WindowDataset", "like_windows"]
