"""What `models.default` needs where a transform, a map or a `collate_fn` has changed the batches."""
