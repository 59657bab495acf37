"""Costs: ops from the net's output and the target to one loss for each sample."""
