"""A class for each pixel of an image, or for each step of a sequence."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from will.base.arrays import Array
from will.data.context import Context
from will.data.media.images.masks import COLOUR, LARGEST, Census, drawing_of, name_of, rgb_of
from will.data.media.images.tiles import Tiling
from will.data.media.kinds import BadFile
from will.data.ports import OutputPort
from will.data.stored import require
from will.data.wording import counted, in_lines, listed
from will.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

T = TypeVar("T")

IGNORED = -1
_MOST_CLASSES = 256
_BLUR = 32  # levels; compression moves a flat area's colour by less
_FEWEST_BLENDS = 16  # values that are only ever on edges, in masks that were resized smoothly
_SPECK, _BLOT, _FEWEST_JUDGED = 1e-4, 1e-2, 5


@dataclass(frozen=True)
class Mask:
    values: tuple[int, ...]
    """Each class's pixel value, as `media.images.masks` numbers them."""
    ignored: tuple[int, ...] = ()
    palette: tuple[int, ...] = ()
    """The palette, if all training masks share one. The values are then its indices."""
    is_blurred: bool = False
    """Whether a pixel counts as the nearest value, as it always does in a JPEG."""

    def __post_init__(self) -> None:
        are_values = all(0 <= v <= LARGEST or COLOUR <= v < 2 * COLOUR for v in self.values)
        require(are_values and len(self.palette) <= _MOST_CLASSES, "the values of a mask")

    @classmethod
    def fit(
        cls, file: str, y: Array, place: Callable[[int], str], port: OutputPort, context: Context
    ) -> Self:
        """Finds the classes in the training masks, which are paths or (H, W) arrays."""
        found = list(of_each_mask(file, y, place, lambda at: drawing_of(y[at]).census))
        blank = cls((), palette=_shared_palette(found)).ignoring(context.options.ignored_values())
        each = np.concatenate([blank._values_in(census) for census in found])
        values, firsts, places, masks = np.unique(each, True, True, True)
        pixels, flat = (
            np.bincount(places, np.concatenate([getattr(census, key) for census in found]))
            for key in ("pixels", "flat")
        )
        is_class, is_thin = (values >= 0) & ~np.isin(values, blank.ignored), flat < 0.05 * pixels
        has_blends = is_thin.sum() >= max(_FEWEST_BLENDS, len(values) / 2) and values[-1] > 127
        is_blurred = isinstance(y[0], str) and any(census.is_lossy for census in found)
        is_blurred |= isinstance(y[0], str) and bool(has_blends) and not blank.palette
        if is_blurred:
            chosen = _plateaus(values, pixels, flat, blank.ignored)
            context.notices.notice(
                f"{file}: its masks are blurred, so each pixel counts as the nearest of "
                f"{listed(map(name_of, chosen))}"
            )
        else:
            chosen, share = values[is_class].tolist(), pixels / pixels.sum()
            is_blot = (masks == 1) & (share < _BLOT) & (len(y) >= _FEWEST_JUDGED)
            is_stray = is_class & (is_blot | (is_thin & (share < _SPECK)))
            is_meant = not port.is_open and len(chosen) <= port.pixel_classes
            if 0 < is_stray.sum() <= len(chosen) - 2 and not is_meant:
                owners = np.arange(len(y)).repeat([len(census.values) for census in found])[firsts]
                strays = (
                    f"{_name(y, place, owners[at])}: the value {name_of(values[at])}, which "
                    f"{counted(int(pixels[at]), 'pixel')} in {counted(masks[at], 'mask')} have"
                    for at in np.flatnonzero(is_stray)
                )
                raise InputError(
                    f"{file}: its masks have stray values. Correct them, list them in "
                    f"ignore_label, or if they are classes, {_remedy(len(chosen), port)}:\n"
                    + in_lines(strays)
                )
        return replace(blank, values=_suiting(chosen, port, file), is_blurred=is_blurred)

    @cached_property
    def names(self) -> list[str]:
        return list(map(name_of, self.values))

    def ignoring(self, values: Sequence[int]) -> Self:
        ignored = {*self.ignored, *self._values_in(Census(np.array(values, int), 0, 0)).tolist()}
        return replace(self, ignored=tuple(sorted(ignored)))

    def encode(self, mask: str | Array, tiling: Tiling) -> Array:
        """(H, W) class numbers, upright like the image. Raises BadFile."""
        from will.data.media.images.deep import turned

        drawing = drawing_of(mask)
        ids = drawing.painted(self._ids(drawing.census))
        upright = turned(ids, tiling.orientation) if isinstance(mask, str) else ids
        if upright.shape == tiling.sides and not (
            drawing.states_orientation and ids.shape == tiling.sides
        ):
            return upright
        if ids.shape != tiling.sides:
            own, wanted = (f"{width} x {height}" for height, width in (ids.shape, tiling.sides))
            raise BadFile(f"it is {own}, but its image is {wanted}")
        return ids

    def decode(self, ids: Array) -> Array:
        """Class numbers as the training masks' values, with an axis for RGB if they have it."""
        return self.table[ids]

    def to_image(self, ids: Array) -> Image:
        from PIL import Image

        image = Image.fromarray(self.decode(ids))
        if self.palette:
            image.putpalette(rgb_of(self.palette).astype(np.uint8).tobytes())
        return image

    @cached_property
    def table(self) -> Array:
        """The value or colour of each class."""
        if max(self.values) >= COLOUR:
            return rgb_of(self.values).astype(np.uint8)
        return np.array(self.values, np.min_scalar_type(max(self.values)))

    @property
    def dtype(self) -> np.dtype[np.signedinteger]:
        """The dtype of class numbers. It is signed, since the feed takes bytes for pixels."""
        return np.dtype(np.int8 if len(self.values) < 127 else np.int16)

    def _values_in(self, census: Census) -> Array:
        """A mask's values. An index into another palette than training's becomes its colour."""
        own, usual = census.palette, self.palette
        if not (own or usual):
            return census.values

        def value(found: int) -> int:
            colour = own[found] if own else found
            if (own and usual[found : found + 1] == (colour,)) or not (own or found >= COLOUR):
                return found
            return usual.index(colour) if colour in usual else colour

        return np.array(list(map(value, census.values.tolist())), int)

    def _ids(self, census: Census) -> Array:
        values, known = self._values_in(census), np.array([*self.ignored, *self.values])
        ids = np.array([*[IGNORED] * len(self.ignored), *range(len(self.values))], self.dtype)
        blurs = self.is_blurred or census.is_lossy
        gaps = _distances(values, known) if blurs else values[:, None] != known
        is_area = census.flat > max(census.pixels.sum() * _SPECK, 64)
        is_stray = (gaps.min(axis=1) > _BLUR) & is_area if blurs else gaps.all(axis=1)
        for at in np.flatnonzero(is_stray & (values >= 0)):
            raise BadFile(
                f"it has the value {name_of(values[at])} in "
                f"{counted(int(census.pixels[at]), 'pixel')}, which is none of the classes of "
                f"training ({listed(self.names)}); correct it, or list it in ignore_label"
            )
        return np.where(values < 0, IGNORED, ids[gaps.argmin(axis=1)]).astype(self.dtype)


def of_each_mask(
    file: str, y: Array, place: Callable[[int], str], read: Callable[[int], T]
) -> Iterator[T]:
    """Reads every mask, and then raises one error that names the bad ones."""
    faults = []
    for at in range(len(y)):
        try:
            yield read(at)
        except BadFile as fault:
            faults.append(f"{_name(y, place, at)}: {fault}")
    if faults:
        raise InputError(
            f"{file}: {len(faults):,} of {counted(len(y), 'mask')} cannot be used; fix or remove "
            f"them:\n{in_lines(faults)}"
        )


def as_masks(file: str, y: Array, port: OutputPort) -> Array:
    """Targets as paths, or else as (N, H, W) numbers. One-hot arrays become their classes."""
    if y.dtype.kind in "OU" and y.ndim == 1:
        return np.array(list(map(str, y)), object)
    if y.dtype.kind not in "biuf" or y.ndim not in (2, 3, 4):
        raise InputError(
            f"{file}: {port.name} gives a class for each pixel, so each target must be a mask: a "
            "file, or an array of (height, width) whole numbers"
        )
    if y.ndim < 4:
        return y.reshape(len(y), -1, y.shape[-1])
    y = y if y.shape[1:3] == port.shape.hwc[:2] or y.shape[3] == 1 else y.transpose(0, 2, 3, 1)
    if y.shape[3] == 1:
        return y[..., 0]
    if (np.count_nonzero(y, axis=3) > 1).any():
        raise InputError(f"{file}: its masks have {y.shape[3]} channels, but are not one-hot")
    return np.where(y.any(axis=3), y.argmax(axis=3).astype(np.int16), IGNORED)


def _name(y: Array, place: Callable[[int], str], at: int) -> str:
    return y[at] if isinstance(y[at], str) else place(at)


def _shared_palette(found: Sequence[Census]) -> tuple[int, ...]:
    """The masks' palette. Empty if an index means several colours, as after a PNG optimiser."""
    palette = max((each.palette for each in found), key=len)
    if not palette:
        return ()
    indices = {at for each in found if each.palette for at in each.values.tolist()}
    agree = (
        each.palette[at] == palette[at] if each.palette else at in indices
        for each in found
        for at in each.values.tolist()
    )
    return palette if all(agree) else ()


def _distances(values: Array, others: Array) -> Array:
    return np.linalg.norm(rgb_of(values)[:, None] - rgb_of(others), axis=2) / np.sqrt(3)


def _plateaus(values: Array, pixels: Array, flat: Array, ignored: Sequence[int]) -> list[int]:
    """The values that were drawn, before compression or resizing blurred their edges."""
    found: list[int] = []
    is_free = (_distances(values, np.array(ignored)) > _BLUR).all(axis=1)
    while is_free.any():
        value = values[np.argmax((flat + 1) * is_free)]
        is_near = is_free & (_distances(values, value[None])[:, 0] <= _BLUR)
        if found and flat[is_near].sum() < max(_SPECK * flat.sum(), 64):
            break
        found, is_free = [*found, int(value)], is_free & ~is_near
    if len(found) == 1 and (gaps := _distances(values, np.array([*found, *ignored])).min(1)).any():
        found.append(int(values[np.argmax(pixels * (gaps >= gaps.max() / 2))]))  # thin lines
    return sorted(found)


def _suiting(values: list[int], port: OutputPort, file: str) -> tuple[int, ...]:
    count, found = port.pixel_classes, f"{counted(len(values), 'value')}"
    found = f"{file}: its masks have {found} ({listed(map(name_of, values))})"
    if len(values) < 2:
        raise InputError(f"{found} beside any ignore_label; two are needed")
    if len(values) > _MOST_CLASSES:
        raise InputError(f"{found}; a mask has one for each class, and {_MOST_CLASSES} at most")
    if port.is_open or len(values) == count:
        return tuple(values)
    if values[-1] < count <= _MOST_CLASSES:
        return tuple(range(count))
    raise InputError(
        f"{found}, but {port.name} is made for {count} classes; list those that count for "
        f"nothing in ignore_label, or {_remedy(len(values), port)}"
    )


def _remedy(count: int, port: OutputPort) -> str:
    return f"set vars.classes = {count}" if port.is_open else f"give {port.name} {count} channels"
