"""Where the rows of a `Stream` come from."""
