"""Turns a strided convolution into one of stride 1, by moving pixels into the channels.

Each block of stride x stride pixels becomes one pixel. The weights fold in the same way, so a 7 x 7
window of stride 2 over 3 channels becomes a 4 x 4 one over 12.
"""

import itertools
from collections.abc import Iterator

from will.backends.cpu.tasks import Task
from will.base.arrays import Array
from will.layers.window import Slide, Window


class Folding:
    """Space-to-depth for one window. With a stride of 1, it changes and copies nothing."""

    def __init__(self, window: Window) -> None:
        self._slides = slides = (window.rows, window.columns)
        self.factor = window.rows.stride * window.columns.stride
        self.window = window if self.factor == 1 else Window(*map(_folded, slides))

    def images(self, task: Task, images: Array, copy: bool = True) -> Array:
        """The folded images, in scratch. Without `copy`, zeros of that shape."""
        if self.factor == 1:
            return images
        lengths = (self.window.rows.length, self.window.columns.length)
        folded = task.scratch(len(images), *lengths, self.factor * images.shape[-1])
        task.clear(folded)
        for plain, part in self._parts(images, folded, padded=True) if copy else ():
            task.copy(plain, part)
        return folded

    def add_to_images(self, task: Task, folded: Array, images: Array) -> None:
        for plain, part in self._parts(images, folded, padded=True):
            task.copy(part, plain, add=True)

    def weights(self, weights: Array, folded: Array) -> Iterator[tuple[Array, Array]]:
        """Matching views of the plain and the folded weights. The rest of `folded` must be 0."""
        plain, short = (each.reshape(1, *each.shape[:2], -1) for each in (weights, folded))
        return self._parts(plain, short, padded=False)

    def _parts(self, images: Array, folded: Array, padded: bool) -> Iterator[tuple[Array, Array]]:
        channels = images.shape[-1]
        combs = [
            list(_combs(slide.stride, slide.before * padded, plain, short))
            for slide, plain, short in zip(
                self._slides, images.shape[1:3], folded.shape[1:3], strict=True
            )
        ]
        for at, (rows, columns) in enumerate(itertools.product(*combs)):
            part = folded[:, rows[1], columns[1], at * channels : (at + 1) * channels]
            if part.size:
                yield images[:, rows[0], columns[0]], part


def _folded(slide: Slide) -> Slide:
    size = -(-slide.size // slide.stride)
    return Slide(slide.steps + size - 1, size)


def _combs(stride: int, before: int, length: int, folded: int) -> Iterator[tuple[slice, slice]]:
    """For each place in a block: the pixels that have it, and their blocks."""
    for place in range(stride):
        first = max(0, -((place - before) // stride))
        start = first * stride + place - before
        count = max(0, min(len(range(start, length, stride)), folded - first))
        yield slice(start, start + count * stride, stride), slice(first, first + count)
