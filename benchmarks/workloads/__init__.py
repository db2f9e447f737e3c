"""Which trials are compared, and what each figure must reach."""
