"""WebDataset's tar shards as a table: a sample is a row, and its members are the cells."""
