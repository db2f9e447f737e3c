"""From a table's files to a source: summarise the columns, judge them, settle bad rows, fit the schema."""

from rowfeed.table.opening.table import open_table

__all__ = ["open_table"]
