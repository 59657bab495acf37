"""Train small and middling neural nets from INI files.

The names in `__all__`, as the manual describes them, are the public interface.
"""

from will.brain import Brain
from will.errors import InputError, WillError
from will.matrix import CUDA_CPU, CUDA_GPU, MATRIX_DATA_INSIDE, MATRIX_DATA_OUTSIDE, Matrix
from will.version import __version__

__all__ = [
    "CUDA_CPU",
    "CUDA_GPU",
    "MATRIX_DATA_INSIDE",
    "MATRIX_DATA_OUTSIDE",
    "Brain",
    "InputError",
    "Matrix",
    "WillError",
    "__version__",
]
