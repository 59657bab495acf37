"""`--search`: trains a config with many values, and keeps the best."""
