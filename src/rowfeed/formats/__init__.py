"""A `TableFiles` for each file format."""
