"""Which rows make each of a rank's batches, for each kind of data."""
