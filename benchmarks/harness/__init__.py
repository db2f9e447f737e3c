"""Running trials, judging their figures, and showing them."""
