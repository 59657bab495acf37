"""Weights on disk: will's format, the original's, and matching either to a net."""
