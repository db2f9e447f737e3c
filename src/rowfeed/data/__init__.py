"""What users hold: data sets and streams."""
