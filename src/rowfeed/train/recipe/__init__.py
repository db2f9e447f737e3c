"""What `models.train` and `rowfeed train` do."""
