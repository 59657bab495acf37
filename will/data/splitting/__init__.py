"""Decides which samples are learnt and which are scored. docs/validation.md has the rules."""
