"""Reads the keys of transfer learning: where a layer's weights come from, and when they learn."""

from will.activations.batch_norm import BatchNorm
from will.config.ini import COMMON
from will.config.option import option
from will.config.reader import Reader
from will.errors import OptionError
from will.layers.base import Quantisable
from will.layers.pretrained import Pretrained
from will.net import NetLayer
from will.ops.registry import chosen_by
from will.training.options import RunOptions

_LOAD = chosen_by("load", option(False, "With load_all_layers = 0, load this layer's weights."))
_FREEZE_BN = chosen_by(
    "freeze_bn", option(False, "Freeze the layer's bn, which then uses its running statistics.")
)
_FREEZE_FRACTION = chosen_by(
    "freeze_fraction",
    option(
        0.0,
        "Keep this layer frozen for this fraction of train_epoches, while the others learn. "
        "Schedules start again when it joins them.",
        minimum=0,
        below=1,
    ),
)
_PRECISION = chosen_by(
    "precision",
    option(
        "float32",
        "int8 speeds up a frozen transformer's attention and linear layers. Others ignore it.",
        choices=("float32", "int8"),
    ),
)
_LOAD_ALL = RunOptions.declared["load_all_layers"]
TRANSFER_OPTIONS = (*Pretrained.declared.values(), _LOAD, _FREEZE_BN, _FREEZE_FRACTION, _PRECISION)


def read_transfer_keys(layer: NetLayer, reader: Reader) -> None:
    """Reads them for a layer that has weights, or that a mistake has left unlinked."""
    layer.load = reader.value(_LOAD_ALL, COMMON) or reader.value(_LOAD, layer.name)
    layer.freeze_fraction = reader.value(_FREEZE_FRACTION, layer.name)
    for node in layer.nodes:
        if isinstance(node.op, BatchNorm):
            node.frozen = reader.value(_FREEZE_BN, layer.name)
    if not any(_PRECISION.name in op.declared for op in (layer.connection, *layer.activations)):
        wants_int8 = reader.value(_PRECISION, layer.name) == "int8"
        if isinstance(layer.connection, Quantisable):
            layer.connection.wants_int8 = wants_int8
    keys = reader.read(Pretrained, layer.name)
    layer.pretrained = keys if keys.pretrained else None
    try:
        if layer.parameters:
            keys.require_parts(layer.parameters)
    except OptionError as error:
        reader.refuse(layer.name, str(error), keys.origins[error.key])
