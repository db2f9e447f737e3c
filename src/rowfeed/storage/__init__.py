"""Bytes: local and remote files, unpacking, and the cache folder."""
