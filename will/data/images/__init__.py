"""Readers of image files: folders and lists."""
