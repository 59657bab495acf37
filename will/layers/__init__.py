"""Connections: how a layer computes its X from the A of the layers that feed it."""
