"""Recordings: from sound files to windows of log-mel spectrograms."""
