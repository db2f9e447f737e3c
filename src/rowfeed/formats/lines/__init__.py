"""Formats whose rows are lines of text."""
