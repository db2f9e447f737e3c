"""What every format provides, and all that is then done alike for each."""
