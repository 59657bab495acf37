"""Which augmentations suit which input."""

from will.data.context import Context
from will.data.dataset import Dataset
from will.data.ports import InputPort
from will.data.preparer import MOVES, OF_SOUND, DataPreparer
from will.errors import InputError


def augmentations_of(preparer: DataPreparer, dataset: Dataset, name: str) -> frozenset[str]:
    """The augmentations of one input. A key for all inputs applies to those that it suits."""
    wanted = [] if name in dataset.of_features else preparer.of_input(name).augmentations()
    if len(dataset.inputs) == 1:
        return frozenset(wanted)
    return frozenset(key for key in wanted if not _objection(key, dataset.ports[name], dataset))


def require_augmentable(context: Context, train: Dataset | None = None) -> None:
    """Refuses a key that suits no input, or not the one in whose section it stands."""
    ports, preparer, output = context.ports.inputs, context.preparer, context.ports.output.shape
    if preparer.prepares and context.ports.are_several:
        raise InputError(
            f"mode = {preparer.name} prepares one input and one output, but the net has more"
        )
    if preparer.prepares and context.ports.output.pixel_classes:
        raise InputError(f"mode = {preparer.name} cannot prepare masks; use the augmentation keys")
    for name, port in ports.items():
        own = preparer.of_input(name)
        for key in [*own.augmentations(), *["normalize"] * (own.normalize == "standard")]:
            why = _objection(key, port, train)
            if key in OF_SOUND and preparer.prepares:
                why = "is for recordings, but a preparer makes the samples"
            if (
                not why
                and key in MOVES
                and port is context.ports.input
                and not output.is_flat
                and output[:2] != port.shape[:2]
            ):
                why = f"is set, but the targets ({output}) cannot move with inputs of another size"
                why += f" ({port.shape})"
            is_own = own.origins.get(key) != preparer.origins.get(key)
            others = (each for each in ports.values() if each is not port and not is_own)
            if why and all(_objection(key, each, train) for each in others):
                raise InputError(f"{own.where(key)}{key} {why}")


def _objection(key: str, port: InputPort, dataset: Dataset | None) -> str:
    stored = dataset.schema.inputs.get(port.name) if dataset else None
    is_sound = bool(dataset and stored and stored.spectrogram and port.name in dataset.of_files)
    if port.is_exact:
        return "is set, but this net takes ids, which must stay as they are; remove it"
    if key == "normalize":
        return ""
    if port.padding is not None and key != "d_noise":
        return (
            "is set, but it would mix padding into the sequences; with a padding_value, use d_noise"
        )
    if key in OF_SOUND:
        return f"is for recordings, but {dataset.name} has none" if dataset and not is_sound else ""
    if key in (*MOVES, "cutout") and port.shape.is_flat:
        return f"is set, but it needs images; give {port.name} an image_width and image_height"
    return ""
