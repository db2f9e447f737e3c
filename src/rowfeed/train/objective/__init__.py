"""From a model's output and the labels to a loss, and what that output means."""
