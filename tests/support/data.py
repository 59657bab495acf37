"""Data files for tests, and a way to load them without training."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import chain_ini
from will.base.log import Notices
from will.checkpoints.format import FORMAT, read_schema
from will.data.feed import Feed, Room
from will.data.given import Given, Handed
from will.data.read.formats import read
from will.data.schema import Schema
from will.data.sources import request_for
from will.errors import InputError
from will.experiment.config import Config
from will.matrix import Matrix

IMAGE_INPUT = "image_width = 6; image_height = 4; channel = 3"


def data_ini(common, inputs="node = 2", outputs="node = 2; active = softmax", preparer=""):
    text = chain_ini(f"type = null; {inputs}", f"type = full_connect; {outputs}", common=common)
    return text + "[data_preparer]\n" + preparer.replace("; ", "\n") + "\n"


def sources_of(*ini, said=None, threads=2, **keys):
    text, notices = data_ini(*ini, **keys), Notices(([] if said is None else said).append)
    config = replace(Config.blank(), notices=notices)
    sources = config.with_stack(config.stack.with_file(Path(save("net.ini", text)))).sources
    sources.context = replace(sources.context, threads=threads)
    return sources


def schema_of(stored):
    """From `to_json`, or the short form of format 2, such as {"classes": ["a", "b"]}."""
    return read_schema(Path("m.safetensors"), stored, FORMAT if "inputs" in stored else 2)


def read_table(file, keys=""):
    sources = sources_of(f"train_data_file = {file}; {keys}")
    return read(Path(file), None, request_for(sources.context, "train", Schema()))


def trained_on(sources, x, y, schema=None):
    return sources.load(schema, handed=Handed(Given(x, y)))


def loaded(file, *ini, more="", **keys):
    """The training data in `file`."""
    return sources_of(f"train_data_file = {file}; {more}", *ini, **keys).load().train


def to_predict(sources, file, schema):
    (dataset,) = sources.to_predict(Path(file), schema)
    return dataset


def refusal(file, *ini, **keys):
    with pytest.raises(InputError) as error:
        loaded(file, *ini, **keys)
    return str(error.value)


def room_of(x, target=None, weights=None):
    """For a net with one input and one output."""
    of_output = ({} if each is None else {"layer_out": each} for each in (target, weights))
    return Room({"layer_in": x}, *of_output)


def batch_of(feed, indices=None, outputs=None, step=0, dtype=np.float64):
    """What a net would get: inputs, targets and sample weights."""
    feed = feed if isinstance(feed, Feed) else Feed(feed)
    dataset = feed.dataset
    indices = np.arange(len(dataset)) if indices is None else np.array(indices)
    if dataset.targets is not None:
        outputs = dataset.targets.shape[1:]
    shapes = dataset.x.shape[1:], outputs or (1, 1, len(dataset.schema.output.classes)), (1, 1, 1)
    matrices = [Matrix.sharing(np.full((len(indices), *each), np.nan, dtype)) for each in shapes]
    feed.fill(indices, room_of(*matrices), step, len(indices))
    return [matrix.tensor for matrix in matrices]


def save(name, content, encoding="utf-8"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return name


def save_image(name, seed=0, size=(4, 6, 3), **options):
    pixels = np.random.default_rng(seed).integers(0, 256, size, np.uint8)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name, **({"format": "PNG"} | options))
    return pixels


def idx_bytes(array, code=0x08):
    header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()
