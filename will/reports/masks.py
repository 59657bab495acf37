"""Predicted masks: as files, and as each class's share of the pixels."""

import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from will.base.files import write_atomically
from will.base.shape import Shape
from will.data.dataset import Dataset
from will.data.features.mask import Mask
from will.errors import InputError
from will.reports.predictions import Cells, Rows, sample_names
from will.runtime.model import Model
from will.runtime.segmentation import predicted_masks


class MaskFolder:
    """Names each mask after its image, within the same subfolders of the data to predict."""

    def __init__(
        self, folder: Path, sources: Sequence[Path], protect: Callable[[list[Path]], None]
    ) -> None:
        self._folder, self._sources, self._protect = folder, sources, protect
        self._images: dict[str, str] = {}

    def files_for(self, images: Sequence[str]) -> list[Path]:
        files = [self._folder / self._within(Path(each)).with_suffix(".png") for each in images]
        for file, image in zip(files, images, strict=True):
            if (other := self._images.setdefault(str(file).casefold(), image)) != image:
                raise InputError(f"{other} and {image} would both get the mask {file}; rename one")
        self._protect(files)
        return files

    def _within(self, image: Path) -> Path:
        source = next((each for each in self._sources if each in image.parents), image.parent)
        parts = image.relative_to(source).parts
        return Path(*(part for part in parts if part.lower() != "images" and part != os.pardir))


class Shares(Rows):
    """Each class's share of each sample's pixels. With a `folder`, the masks are written there."""

    def __init__(
        self,
        model: Model,
        mask: Mask,
        dataset: Dataset,
        among_others: bool,
        folder: MaskFolder | None,
    ) -> None:
        self._names, self.samples = mask.names, list(sample_names(dataset, among_others))
        self._files = folder.files_for(self.samples) if folder else []
        self.shape = Shape.flat(len(mask.names))
        self.outputs = np.zeros((len(dataset), len(mask.names)), np.float32)
        for at, ids in enumerate(predicted_masks(model, dataset)):
            counts = [np.count_nonzero(ids == number) for number in range(len(mask.names))]
            self.outputs[at] = np.divide(counts, ids.size)
            if folder:
                mask.to_image(ids).save(png := io.BytesIO(), "PNG", compress_level=3)
                write_atomically(self._files[at], png.getvalue())

    def table(self) -> list[tuple[str, Cells]]:
        return [("sample", [*self.samples]), *zip(self._names, self.outputs.T, strict=True)]

    def to_json(self) -> dict[str, Any]:
        files: list[Any] = list(map(str, self._files)) or [None] * len(self.samples)
        rows = zip(self.samples, files, self.outputs.tolist(), strict=True)
        keys = ("sample", "prediction", "outputs")
        predictions = [dict(zip(keys, row, strict=True)) for row in rows]
        return {"columns": self._names, "predictions": predictions, "classes": self._names}
