"""Which row comes when. No I/O and no torch."""
