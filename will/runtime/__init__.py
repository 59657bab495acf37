"""A net with weights on a device: running, stepping, scoring and timing it."""
