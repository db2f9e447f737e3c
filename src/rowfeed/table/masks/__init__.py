"""What the masks of a table hold, and what that says of their classes."""
