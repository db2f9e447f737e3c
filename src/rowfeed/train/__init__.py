"""Training, evaluation and prediction on any iterable of batches."""
