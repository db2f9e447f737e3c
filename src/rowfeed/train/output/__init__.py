"""What training writes: checkpoints, models and predictions."""
