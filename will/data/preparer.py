"""The `[data_preparer]` section: what happens to samples on their way into the net."""

from will.config.option import option
from will.registry import Choice, chosen_by, register

SECTION = "data_preparer"


class DataPreparer(Choice):
    chooser = chosen_by("mode", option("image", "The preparer: image, or one of your own."))
    shuffle: bool = option(True, "Take the training samples in a new order each epoch.")


@register("image")
class ImagePreparer(DataPreparer):
    """Feeds the samples as they are."""
