"""Data-parallel training: replicas in one process, and processes joined by MPI."""
