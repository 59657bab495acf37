"""From files or arrays to batches."""
