"""Checks that users run: their own net's gradients, and every kernel against the reference."""
