"""Ops as calls of routines on one block of samples. A chain runs its parts block by block."""
