"""Readers of files that hold whole arrays."""
