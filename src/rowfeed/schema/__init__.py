"""What columns mean: summaries, roles, encoders and tokenizers."""
