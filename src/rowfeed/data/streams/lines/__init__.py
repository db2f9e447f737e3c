"""Streams of files of lines."""
