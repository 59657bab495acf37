"""Finds the classes in training labels, and gives any later label its class's number."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.cells import distinct, is_number, key_of, value_key
from will.data.features.mask import Mask
from will.data.features.tags import Tags
from will.data.ports import OutputPort
from will.data.wording import counted, listed, quoted
from will.errors import InputError

_PLAIN_NUMBER = re.compile(r"[-+]?\d{1,400}([.,]\d*)?(e[-+]?\d+)?", re.I)


@dataclass(frozen=True)
class Labels:
    """One output's targets, as they were read: texts or numbers, samples first."""

    y: Array
    file: str
    place: Callable[[int], str]
    """Where a sample's label is, for a message."""
    columns: tuple[str, ...] = ()
    missing: Array | None = None
    """The samples that have no target."""
    tags: Tags | None = None
    """The tags that `y` has a 0 or a 1 for."""
    class_names: Sequence[str] = ()
    """What the numbers in `y` stand for."""
    match_case: bool = False
    are_all: bool = False
    """Whether the labels are names even if they are numbers, so that no other class exists."""
    are_amounts: bool = False
    """Whether the file shows that the labels are amounts, and not classes."""
    unit: str = ""
    mask: Mask | None = None
    """The feature that reads `y`, if that holds masks."""

    @property
    def are_single(self) -> bool:
        return self.y.size == len(self.y)

    def subset(self, rows: Array, place: Callable[[int], str]) -> Labels:
        missing = None if self.missing is None else self.missing[rows]
        return replace(self, y=self.y[rows], place=place, missing=missing)

    def filled(self) -> Labels:
        """A copy in which a sample without a target has another's, which nothing counts."""
        if self.missing is None or not self.missing.any():
            return replace(self, missing=None)
        if self.missing.all():
            raise InputError(
                f"{self.file}: no row has a value of {listed(map(quoted, self.columns))}"
            )
        donors = np.where(self.missing, self.missing.argmin(), np.arange(len(self.y)))
        return replace(self, y=self.y[donors])


def classes_for(labels: Labels, port: OutputPort, notices: Notices) -> tuple[str, ...]:
    """A class name for each output, or two for a single output. Empty for a regression."""
    y, outputs, numeric = labels.y, port.shape.size, labels.y.dtype.kind in "biuf"
    if labels.are_single:
        if outputs > 1 or not numeric or _is_binary(y, port):
            return tuple(Classes(labels).for_port(port, notices))
    elif y.shape[1:] == (outputs,) and numeric and _are_class_probabilities(y, port):
        return labels.columns or tuple(map(str, range(outputs)))
    return ()


class Classes:
    """Finds and numbers the classes, where each sample has one label."""

    def __init__(self, labels: Labels) -> None:
        self._labels, self._file, y = labels, labels.file, labels.y.reshape(-1)
        if y.dtype.kind in "biuf":
            values, self._codes = np.unique(y, return_inverse=True)
            self._texts = [_number_name(float(value)) for value in values]
        else:
            texts, self._codes = distinct(y)
            self._texts = [t.decode(errors="replace") if isinstance(t, bytes) else t for t in texts]
        self._numbers = [_whole_number(text) for text in self._texts]

    def for_port(self, port: OutputPort, notices: Notices) -> list[str]:
        """The class names for an output. Labels such as 0.5 are names only for probabilities."""
        count = max(port.shape.size, 2)
        if len(self._labels.class_names) == count:
            return list(self._labels.class_names)
        names = self._names(count, notices)
        numbers = [number for number in self._numbers if number is not None]
        in_range = len(numbers) == len(self._numbers) and 0 <= min(numbers) <= max(numbers) < count
        if len(names) == count and (port.probabilities or not self._are_fractions()):
            if len(numbers) == len(self._numbers) and not in_range:
                notices.notice(
                    f"{self._file}: its labels do not run from 0 to {count - 1}, "
                    f"so they are taken as the classes' names: {listed(names)}"
                )
            return names
        if in_range and not self._labels.are_all:
            absent = sorted(set(range(count)) - set(numbers))
            notices.warn(
                f"{self._file}: {port.name} is made for {count} classes, but no sample has the "
                f"label {listed(absent)}"
            )
            return [str(number) for number in range(count)]
        raise self._mismatch(names, port)

    def found(self, notices: Notices) -> list[str]:
        """The classes that these labels show, where no net says how many there are."""
        return self._names(0, notices)

    def numbers(self, classes: Sequence[str]) -> Array:
        """Each label's class number. A number is a name, or an index if no name is numeric."""
        index = {_key(name): at for at, name in reversed(list(enumerate(classes)))}
        if all(_whole_number(name) is None for name in classes):
            index |= {str(at): at for at in range(len(classes))}
        exact = {name: at for at, name in enumerate(classes)}
        found = [exact.get(text, index.get(_key(text), -1)) for text in self._texts]
        labels = np.array(found, np.int64)[self._codes]
        if (labels < 0).any():
            raise self._bad_label(
                labels < 0, f"is none of the {len(classes)} classes of training: {listed(classes)}"
            )
        return labels

    def _names(self, count: int, notices: Notices) -> list[str]:
        """The sorted names. `Cat` and `cat` are one class, unless each has an output."""
        if None not in self._numbers:
            both = zip(self._numbers, self._texts, strict=True)
            spelt = {n or 0: text if text.isdecimal() else str(n) for n, text in both}
            return [spelt[number] for number in sorted(spelt)]
        if len(self._texts) == count:
            return sorted(self._texts, key=lambda text: (key_of(text), text))
        case = self._labels.match_case
        ranked = sorted(zip(-np.bincount(self._codes), self._texts, strict=True), reverse=True)
        names = {value_key(_bare(text), case): text for _, text in ranked}
        pairs = [(text, names[value_key(_bare(text), case)]) for text in self._texts]
        if merges := [f"{quoted(text)} as {quoted(name)}" for text, name in pairs if text != name]:
            remedy = "" if case else "; match_case = 1 keeps cases apart"
            notices.notice(f"{self._file}: counting {listed(merges)}{remedy}")
        return sorted(names.values(), key=lambda text: (key_of(text), text))

    def _are_fractions(self) -> bool:
        return None in self._numbers and all(map(is_number, self._texts))

    def _mismatch(self, names: list[str], port: OutputPort) -> InputError:
        count, outputs = max(port.shape.size, 2), port.shape.size
        if self._are_fractions() or (None not in self._numbers and len(names) > 100 + count):
            return self._bad_label(
                np.array([n is None or not 0 <= n < count for n in self._numbers])[self._codes],
                f"is not a class from 0 to {count - 1}. For regression there is 1 target for each "
                f"sample, but {port.name} has {counted(outputs, 'node')}; give it one target "
                "column for each node, and no softmax",
            )
        summary = (
            f"{counted(len(names), 'class')} ({listed(names)}), "
            f"but {port.name} has {counted(outputs, 'node')}"
        )
        remedy = f"set node = {len(names)} there" if len(names) > 1 else "at least two are needed"
        remedy += ", or choose another label_column" if self._labels.columns else ""
        beyond = np.array([n is not None and not 0 <= n < count for n in self._numbers])
        if None in self._numbers or not beyond.any():
            what = f"its column {quoted(port.columns[0])}" if port.columns else "it"
            return InputError(f"{self._file}: {what} has {summary}; {remedy}")
        return self._bad_label(
            beyond[self._codes],
            f"is not within 0 to {count - 1}. There are {summary}; correct the label, or {remedy}",
        )

    def _bad_label(self, wrong: Array, why: str) -> InputError:
        first = int(wrong.argmax())
        label = quoted(self._texts[self._codes[first]])
        return InputError(f"{self._labels.place(first)}: the label {label} {why}")


def _is_binary(y: Array, port: OutputPort) -> bool:
    """A single output classifies if it is a probability, and the targets are two whole numbers."""
    values = np.unique(y).astype(float)
    return port.probabilities and len(values) <= 2 and bool((values == values.round()).all())


def _are_class_probabilities(y: Array, port: OutputPort) -> bool:
    """Whether the rows are one-hot, or else soft labels for classes that exclude each other."""
    with np.errstate(all="ignore"):
        sum_to_one = np.allclose(y.sum(axis=1, dtype=float), 1, atol=1e-3) and y.min() >= 0
    return bool(sum_to_one and (port.exclusive or (y.max(axis=1) == 1).all()))


def _number_name(value: float) -> str:
    return str(int(value)) if value.is_integer() else str(value)


def _whole_number(text: str) -> int | None:
    """A text's whole number, also if it is written 3,0 or 3.0e+00."""
    if not _PLAIN_NUMBER.fullmatch(text):
        return None
    if text.isdecimal():
        return int(text)
    value = float(text.replace(",", "."))
    return int(value) if value.is_integer() else None


def _key(text: str) -> str:
    number = _whole_number(text)
    return key_of(_bare(text)) if number is None else str(number)


def _bare(text: str) -> str:
    """The text without the full stop that some files end each row with."""
    return text.removesuffix(".") if text.count(".") == 1 < len(text) else text
