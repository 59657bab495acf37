"""What layers, activations and costs have in common, and how they are registered."""
