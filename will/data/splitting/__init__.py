"""Decides which samples are learnt and which are scored. docs/guides/runs.md has the rules."""
