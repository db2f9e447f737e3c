"""The parts of `models.default`: which network suits a schema, and how large it is."""
