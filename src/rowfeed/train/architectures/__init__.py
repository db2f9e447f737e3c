"""The networks that `networks.py` lists, and their parts."""
