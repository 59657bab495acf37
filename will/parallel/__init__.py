"""Who takes a training step: one replica, several in this process, or several processes."""
