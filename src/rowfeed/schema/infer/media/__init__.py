"""From the options for pictures, masks and sound to their features."""
