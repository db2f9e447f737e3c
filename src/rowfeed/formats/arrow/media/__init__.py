"""Pictures and clips that a columnar table holds as bytes."""
