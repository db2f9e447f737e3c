"""Other libraries at the same jobs, each with its best settings."""
