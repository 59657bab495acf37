"""Solvers: how a gradient changes a weight."""
