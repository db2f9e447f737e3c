"""The report of `rowfeed inspect`: a dict that JSON can hold, and its display."""
