"""Compiled float32 kernels for the CPU.

`jit` turns Python into vector code and runs it on all cores. `routines` are the few loops written
that way. `parts` cut each op into calls of those routines, on blocks of samples that fit the cache.
"""
