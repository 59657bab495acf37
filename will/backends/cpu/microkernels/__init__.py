"""The compiled loops. Each takes numpy views, and knows nothing of nets or threads.

A microkernel that "walks" some arrays loops over their leading axes, which `nest` has described.
"""
