"""What `like=` takes."""

from rowfeed.schema.schema import Schema


def like_schema(like: object) -> Schema | None:
    """The schema that `like` is, or has."""
    schema = getattr(like, "schema", like)
    if schema is not None and not isinstance(schema, Schema):
        raise TypeError(f"like= takes a data set or a schema, not {type(like).__name__}.")
    return schema
