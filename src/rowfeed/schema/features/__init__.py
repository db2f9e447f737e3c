"""What cells become: one file for each kind of feature."""

from rowfeed.schema.features import windows as windows  # a stored schema may name its kind
