"""Columns that pyarrow decodes."""
