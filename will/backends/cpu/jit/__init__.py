"""Generates vector code with LLVM, caches it, and runs lists of calls on a pool of threads."""
