"""What columns mean, and how their cells become arrays."""
