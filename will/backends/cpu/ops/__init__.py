"""Fused ops: calls of microkernels on one block of samples. A chain runs them block by block."""
