"""Where the rows of a `Dataset` come from, and the threads that read them."""
