"""Activations: anything that turns a layer's X into an A of the same shape."""
