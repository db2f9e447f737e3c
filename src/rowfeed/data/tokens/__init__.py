"""Documents as tokens: their lengths, and packing them into blocks."""
