"""SQL expressions, for `where=` and `derive=`. Other code needs only `expression.py`."""
