"""Getting batches to the training loop: threads, workers and the device."""
