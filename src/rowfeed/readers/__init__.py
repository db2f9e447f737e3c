"""The `read_*` functions and their options."""
