"""What users hold: data sets, streams, and the readers that return them."""
