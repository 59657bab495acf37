"""Where arrays live and which kernels run. Without the fast backends, will is only slower."""
