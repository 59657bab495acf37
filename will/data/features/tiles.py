"""Image files as the tiles of a net that gives a class for each pixel."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.data.features.base import Encoded, Source
from will.data.media.files import Files
from will.data.media.images.tiles import Box, tiling_of
from will.data.media.kinds import BadFile
from will.data.storage import Lazy, Rows, pieces
from will.data.store import Store, Stored, digest
from will.errors import InputError

_SIDES = np.dtype([(name, "<i4") for name in ("height", "width", "orientation")])

Cutter = Callable[[Box], Array]
"""Gives any part of one decoded image, at the size of the net's input."""


def sides_of(files: Files) -> Array:
    """Each upright image's size. All are decoded, so that the bad ones are known from here on."""
    from will.data.media.images.decoding import whole_image
    from will.data.media.images.opening import opened_image, orientation_of

    def look(path: str) -> tuple[int, int, int]:
        (width, height), orientation = whole_image(path, 1)[0].size, 0
        with suppress(BadFile), opened_image(path) as image:  # some TIFFs are not for Pillow
            orientation = orientation_of(image)
        return height, width, orientation or 1

    return files.facts("image sides", _SIDES, look)


def in_tiles(
    source: Source, scale: float, decode: Callable[[str], Cutter], store: Store, example: Array
) -> Encoded:
    files, shape, output = source.files, source.port.shape, source.context.ports.output
    assert files is not None
    if output.shape[:2] != shape[:2]:
        raise InputError(
            f"{output.name} gives a class for each pixel, so it must be {shape.width} x "
            f"{shape.height}, like {source.port.name}; end the net with type = resize"
        )
    tilings = np.empty(len(files.paths), object)
    for at, (height, width, orientation) in enumerate(sides_of(files).tolist()):
        tilings[at] = tiling_of(height or 1, width or 1, shape, scale, orientation)
    boxes, counts = [each.boxes for each in tilings], np.array(list(map(len, tilings)))
    wholes = np.cumsum(list(map(len, boxes))) - 1
    crops = _Crops(files, boxes, decode, example, source.table.held)
    x = crops.kept_in(store) if files.are_kept else crops
    tiles = Rows(x, np.delete(np.arange(len(x)), wholes[counts > 1]))
    return Encoded(tiles, counts, None, tilings, Rows(x, wholes))


class _Crops(Lazy):
    """Parts of images, cut when they are read. Only the latest image stays decoded."""

    def __init__(
        self,
        files: Files,
        boxes: Sequence[Sequence[Box]],
        decode: Callable[[str], Cutter],
        example: Array,
        held: Any,
    ) -> None:
        """`boxes` has each file's boxes, and `held` keeps any temporary files alive."""
        self._files, self._held, self._example = files, held, example
        self._parts = [(at, box) for at, own in enumerate(boxes) for box in own]
        self._decode = lru_cache(maxsize=1)(decode)
        self.shape, self.dtype = (len(self._parts), *example.shape), example.dtype

    def read(self, indices: Array) -> Array:
        crops = np.empty((len(indices), *self.shape[1:]), self.dtype)
        for place in np.argsort(indices):
            at, box = self._parts[indices[place]]
            try:
                crops[place] = self._decode(path := self._files.paths[at])(box)
            except BadFile as why:
                raise InputError(f"{path}: it changed while will ran, and now {why}") from why
        return crops

    def kept_in(self, store: Store) -> Array:
        """Caches the crops. Training shuffles them, and would decode an image for each."""
        keys = np.array([digest(f"{self._files.keys[at]} {box}") for at, box in self._parts], "u8")
        lacking = store.lacks(keys)
        lacking = lacking[[self._parts[at][0] not in self._files.faults for at in lacking]]
        if len(lacking) and not store.is_writable():
            return self
        for some in (lacking[each] for each in pieces(self) if each.start < len(lacking)):
            store.add(keys[some], self.read(some))
        self._decode.cache_clear()
        return Stored(store, keys, self._example, self.read)
