"""Writes predictions in the format that a file's name asks for, a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from numpy.lib import format as npy

from will.data.media.kinds import IMAGES, RECORDINGS, UNREAD_IMAGE
from will.errors import InputError
from will.reports.predictions import Rows

Writer = Callable[[BinaryIO, Iterator[Rows]], None]

_NOT_TEXT = {
    "a workbook": "xls xlsx xlsm xlsb xlt xltx xltm ods fods ots numbers",
    "a document": "pdf doc docx odt ppt pptx odp",
    "an archive": "zip gz tgz bz2 xz zst lz4 lzma tar 7z rar",
    "a model": "safetensors onnx bin pt pth ckpt pb tflite keras gguf",
    "a video": "mp4 m4v mov avi mkv webm mpg mpeg wmv",
    "another binary format": "npz pq arrow feather orc avro h5 hdf5 mat nc pkl pickle joblib "
    "db sqlite sqlite3 duckdb rds rdata sav dta",
}


def writer_for(path: Path) -> Writer:
    suffix = path.suffix.lower()
    if kind := _binary_kind(suffix):
        raise InputError(
            f"{path}: {suffix} names {kind}, which -o does not write; "
            "choose another name, ending in .csv, .npy or .parquet"
        )
    if suffix == ".parquet" and not find_spec("pyarrow"):
        raise InputError(f"{path}: Parquet needs will-nn[parquet]; run: pip install pyarrow")
    return {".npy": _npy, ".parquet": _parquet}.get(suffix, _csv)


def _binary_kind(suffix: str) -> str | None:
    if IMAGES.names(suffix) or UNREAD_IMAGE.search(suffix):
        return "an image"
    if RECORDINGS.names(suffix):
        return "a recording"
    return next((kind for kind, names in _NOT_TEXT.items() if suffix[1:] in names.split()), None)


def csv_texts(chunks: Iterable[Rows]) -> Iterator[str]:
    for at, chunk in enumerate(chunks):
        yield "\n".join([*chunk.csv_lines(header=not at), ""])


def _csv(file: BinaryIO, chunks: Iterator[Rows]) -> None:
    file.writelines(text.encode() for text in csv_texts(chunks))


def _npy(file: BinaryIO, chunks: Iterator[Rows]) -> None:
    """The array that `Brain.predict` gives. Several outputs lie side by side."""
    first, count = next(chunks), 0
    dtype, shape = first.outputs.dtype, first.shape
    sides = (shape.size,) if shape.is_flat else shape.chw
    header = {"descr": dtype.str, "fortran_order": False, "shape": (count, *sides)}
    npy.write_array_header_1_0(file, header)  # numpy leaves room for the count to grow
    for chunk in chain([first], chunks):
        file.write(chunk.outputs.astype(dtype, copy=False).tobytes())
        count += len(chunk.outputs)
    file.seek(0)
    npy.write_array_header_1_0(file, header | {"shape": (count, *sides)})


def _parquet(file: BinaryIO, chunks: Iterator[Rows]) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = map(_arrow_table, chunks)
    first = next(tables)
    with ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _arrow_table(chunk: Rows) -> Any:
    """The CSV's columns, with their own types."""
    import pyarrow

    columns: dict[str, Any] = {}
    for name, cells in ((_valid(name), cells) for name, cells in chunk.table()):
        while name in columns:  # readers refuse a name that comes twice
            name += "_"
        is_text = isinstance(cells, list)
        columns[name] = (
            pyarrow.array([c and _valid(c) for c in cells], pyarrow.string()) if is_text else cells
        )
    return pyarrow.table(columns)


def _valid(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
