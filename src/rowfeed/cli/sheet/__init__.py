"""`rowfeed inspect --sheet`: a picture of the first batch."""
