"""Texts and sequences, whose width differs from row to row: their options, and what their lists hold."""
