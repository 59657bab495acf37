"""Samples that are numbers already."""

from __future__ import annotations

from dataclasses import dataclass, field

from will.data.features.base import Encoded, SampleFeature, Source
from will.data.features.image import Image
from will.data.table import ArrayColumn
from will.ops.registry import register


@register("array")
@dataclass(frozen=True)
class Values(SampleFeature):
    as_image: Image = field(default_factory=lambda: Image(""))
    """The feature that reads image files, if those come in place of the arrays."""
    titles: tuple[str, ...] = ()
    """A DataFrame's columns, in the order of the values."""

    def encode(self, source: Source) -> Encoded:
        assert isinstance(source.column, ArrayColumn)
        return Encoded(source.column.values)
