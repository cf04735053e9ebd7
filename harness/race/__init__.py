"""The race against the yardstick, for all tracks."""
