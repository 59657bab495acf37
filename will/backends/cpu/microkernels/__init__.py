"""The compiled loops. Each takes numpy views, and knows nothing of nets or threads."""
