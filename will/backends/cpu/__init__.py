"""Fast CPU kernels, generated with LLVM.

`jit` compiles and runs code. `microkernels` are the compiled loops, `ops` turn a net's ops into
calls of them, and a chain fuses ops so that a block of samples stays in the cache.
"""
