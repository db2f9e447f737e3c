"""One source of rows for each file format."""
