"""A name that a file from `torch.save(model)` may hold, if its schema had encoded records."""


class TableEncoder:
    """It is loaded only to be dropped."""
