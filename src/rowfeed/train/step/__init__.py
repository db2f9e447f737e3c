"""One step: the loss, the backward pass and the update."""
