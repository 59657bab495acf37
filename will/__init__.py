"""Train small and middling neural nets from INI files.

The public interface is `__all__`, as python.md and extending.md in docs/guides describe it.
"""

from will.activations.base import Activation, Elementwise
from will.base.shape import Shape
from will.brain import Brain
from will.config.option import option
from will.costs.base import Cost, ElementwiseCost
from will.data.features.base import Feature
from will.data.preparer import DataPreparer
from will.errors import InputError, OptionError, WillError
from will.layers.base import IdLayer, Layer
from will.matrix import CUDA_CPU, CUDA_GPU, MATRIX_DATA_INSIDE, MATRIX_DATA_OUTSIDE, Matrix
from will.ops.base import Parameter, Saved, Tensors
from will.ops.onnx import onnx_converter
from will.ops.registry import register
from will.plan.user_rules import rule
from will.solvers.base import Solver
from will.training.events import EpochDone, EpochStarted, StepsDone, TrainingDone
from will.version import __version__

__all__ = [
    "CUDA_CPU",
    "CUDA_GPU",
    "MATRIX_DATA_INSIDE",
    "MATRIX_DATA_OUTSIDE",
    "Activation",
    "Brain",
    "Cost",
    "DataPreparer",
    "Elementwise",
    "ElementwiseCost",
    "EpochDone",
    "EpochStarted",
    "Feature",
    "IdLayer",
    "InputError",
    "Layer",
    "Matrix",
    "OptionError",
    "Parameter",
    "Saved",
    "Shape",
    "Solver",
    "StepsDone",
    "Tensors",
    "TrainingDone",
    "WillError",
    "__version__",
    "onnx_converter",
    "option",
    "register",
    "rule",
]
