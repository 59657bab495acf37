"""Parquet: one file, or a folder of parts as Spark, pandas and Hugging Face write them."""

import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from will.data.media.kinds import MEDIA
from will.data.read.grids.expected import Expected
from will.data.read.grids.frames import frame_grid
from will.data.read.grids.grid import Grid
from will.data.read.grids.pieces import CELLS_IN_A_CHUNK
from will.errors import InputError

PARQUET = b"PAR1\x15"
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_PARTS = {"train": "train(ing)?", "validation": "val(id(ation)?)?|dev", "test": "test(ing)?"}
_ROWS_WITH_FILES = 256


def parts_in(folder: Path, part: str) -> list[Path]:
    """The files of one split, if their names tell the splits apart; else all of them."""
    tops = (each for each in folder.iterdir() if each.name[0] not in "._")
    if not any(
        top.suffix == ".parquet" or any(top.glob("*.parquet")) or "=" in top.name for top in tops
    ):
        return []
    names = sorted(each.relative_to(folder) for each in folder.rglob("*.parquet") if each.is_file())
    names = [each for each in names if all(word[0] not in "._" for word in each.parts)]
    sets = {
        kind: [
            folder / each
            for each in names
            if re.search(rf"(?i)(^|[\W_])({words})([\W_]|$)", str(each))
        ]
        for kind, words in _PARTS.items()
    }
    if sets["train"]:
        return sets.get(part, sets["test"])
    return [folder / each for each in names]


def parquet_chunks(path: Path, source: Any, expected: Expected) -> Iterator[Grid]:
    """Reads `source`, which is an open file or the parts in the folder `path`."""
    try:
        import pyarrow
    except ImportError as error:
        raise InputError(
            f"{path}: Parquet needs pyarrow: pip install 'will-nn[parquet]'"
        ) from error
    rows, names, files = 0, None, _Files()
    try:
        for batch, schema in _batches(path, source):
            columns = {
                k: files.cells(v, k, schema)
                for k, v in zip(batch.schema.names, batch.columns, strict=True)
            }
            grid = frame_grid(str(path), columns, expected.named)
            if (names := names or grid.names) != grid.names:
                raise ValueError(f"its columns or their lists' lengths change after row {rows:,}")
            types = ["file" * (name in files.columns) for name in names]
            yield replace(grid, lines=grid.lines + rows, types=types, held=files.folder)
            rows += batch.num_rows
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path}: this Parquet data cannot be read ({error}); save or copy it again"
        ) from error
    if not rows:
        raise InputError(f"{path}: there are no samples")


def _batches(path: Path, source: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(source, list):
        from pyarrow.dataset import dataset

        data = dataset(list(map(str, source)), partitioning="hive", partition_base_dir=str(path))
        schema, read = data.schema, data.to_batches
    else:
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
        schema, read = file.schema_arrow, file.iter_batches
    names = [name for name in schema.names if not _UNNAMED_INDEX.fullmatch(name)]
    has_files = any("binary" in str(each) for each in schema.types)
    size = _ROWS_WITH_FILES if has_files else max(1, CELLS_IN_A_CHUNK // max(1, len(names)))
    for batch in read(batch_size=size, columns=names, use_threads=False):
        if batch.num_rows:
            yield batch, schema


class _Files:
    """Writes the photos and recordings that cells hold to a folder, so that they have paths."""

    def __init__(self) -> None:
        self.folder: tempfile.TemporaryDirectory[str] | None = None
        self.columns: set[str] = set()
        self._count = 0

    def cells(self, column: Any, name: str, schema: Any) -> Any:
        if classes := _class_names(schema, name):
            return [classes[at] if at in range(len(classes)) else None for at in column.to_pylist()]
        if "binary" not in str(column.type):
            return column
        cells = [
            each.get("bytes") or each.get("path") if isinstance(each, dict) else each
            for each in column.to_pylist()
        ]
        start = next((each[:512] for each in cells if isinstance(each, bytes)), b"")
        if name not in self.columns and not any(each.starts(start) for each in MEDIA):
            return column
        self.columns.add(name)
        return [self._saved(each) if isinstance(each, bytes) else each for each in cells]

    def _saved(self, content: bytes) -> str:
        self.folder = self.folder or tempfile.TemporaryDirectory(prefix="will-")
        self._count += 1
        (path := Path(self.folder.name, str(self._count))).write_bytes(content)
        return str(path)


def _class_names(schema: Any, column: str) -> list[str]:
    """The names of a column's numbered classes, from Hugging Face's metadata."""
    try:
        names = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]["names"]
    except (KeyError, TypeError, ValueError):
        return []
    return list(map(str, names))
