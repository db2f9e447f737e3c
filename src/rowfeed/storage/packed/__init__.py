"""Compressed text, read at any place: the frames of each packing, and an index of them."""
