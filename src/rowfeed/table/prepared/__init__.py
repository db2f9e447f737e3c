"""A table with `join=`, `derive=` and `where=` applied as its rows are read."""
