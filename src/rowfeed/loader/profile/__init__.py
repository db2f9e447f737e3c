"""Finding out what makes a training loop slow."""
