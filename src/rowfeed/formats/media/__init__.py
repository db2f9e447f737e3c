"""Folders and lists of pictures or clips, each in a file of its own."""
