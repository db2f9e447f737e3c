"""A store for each kind of URL that needs more than fsspec gives, and one for all others."""
