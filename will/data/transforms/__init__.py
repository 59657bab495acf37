"""The steps of preprocessing. To add one, write its class and list it in `KINDS`."""

from will.data.transform import Transform
from will.data.transforms.columns import Columns
from will.data.transforms.dialect import Dialect
from will.data.transforms.image_fit import ImageFit
from will.data.transforms.peak import InputPeak
from will.data.transforms.pixels import Background, ImageRange
from will.data.transforms.scaling import InputScaling, TargetScaling
from will.data.transforms.seen import Seen
from will.data.transforms.spectrogram import Spectrogram
from will.data.transforms.tags import Tags
from will.data.transforms.targets import Classes, TargetNames
from will.data.transforms.thresholds import Thresholds

KINDS: list[type[Transform]] = [
    ImageRange,
    Background,
    ImageFit,
    Spectrogram,
    Dialect,
    Columns,
    InputPeak,
    InputScaling,
    Seen,
    TargetNames,
    Classes,
    Tags,
    TargetScaling,
    Thresholds,
]
"""In the order in which they are applied."""
