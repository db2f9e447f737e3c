"""The data that is read."""
