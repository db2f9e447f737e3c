"""The `rowfeed` command."""
