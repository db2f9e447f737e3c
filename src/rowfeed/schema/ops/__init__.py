"""Cells, and the operations on them that come before the features."""
