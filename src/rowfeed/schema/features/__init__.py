"""What cells become: one file for each kind of feature."""
