"""The training loop and what it keeps on disk. It prints nothing: it emits events."""
