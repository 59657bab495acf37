"""NVIDIA GPUs, through CuPy, which is imported only once a driver has been found."""
