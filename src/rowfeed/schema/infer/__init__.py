"""From a user's options and a table's summary to a schema."""
