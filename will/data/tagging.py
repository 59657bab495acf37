"""Gives each tag an output of its own, where a reader found several in one label."""

from collections.abc import Sequence
from dataclasses import replace

from will.data.cells import distinct
from will.data.context import ReadRequest
from will.data.samples import Samples
from will.data.transforms.tags import Tags


def tags_among(file: str, labels: Sequence[str], request: ReadRequest) -> Tags | None:
    """Those of training, if it has settled the targets. `labels` are all different."""
    if request.preprocessing.of_targets:
        return request.preprocessing.tags
    options = request.options
    return Tags.fit(file, labels, request.ends, options.tag_separator, options.match_case)


def with_tags(samples: Samples, request: ReadRequest) -> Samples:
    y, file = samples.y, samples.label_file or samples.name
    if y is None or y.dtype.kind not in "OU" or y.size != len(y):
        return samples
    if not (tags := tags_among(file, distinct(y.reshape(-1))[0], request)):
        return samples
    if not request.preprocessing.tags:
        request.notices.notice(f"{file}: {tags.account()}")
    return replace(samples, y=tags.apply(samples), transforms=(*samples.transforms, tags))
