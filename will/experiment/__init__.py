"""A config, weights and runs as values, and the actions that make one from another."""
