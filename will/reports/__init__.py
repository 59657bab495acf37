"""What people read: progress, tables and scores."""
