"""Finds the classes in training labels, and gives any later label its class's number."""

import re
from collections.abc import Sequence

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.cells import distinct, is_number, key_of, spellings, value_key
from will.data.samples import Samples
from will.data.wording import counted, listed, quoted
from will.errors import InputError

_PLAIN_NUMBER = re.compile(r"[-+]?\d{1,400}([.,]\d*)?(e[-+]?\d+)?", re.I)


class Labels:
    """One label for each sample: text or numbers."""

    def __init__(self, samples: Samples, y: Array) -> None:
        self._samples, self._file = samples, samples.label_file or samples.name
        if y.dtype.kind in "biuf":
            values, self._codes = np.unique(y, return_inverse=True)
            self._texts = [_number_name(float(value)) for value in values]
        else:
            texts, self._codes = distinct(y)
            self._texts = [t.decode(errors="replace") if isinstance(t, bytes) else t for t in texts]
        self._numbers = [_whole_number(text) for text in self._texts]

    def classes(self, outputs: int, probabilities: bool, notices: Notices) -> list[str]:
        """Labels such as 0.5 count as class names only if the net gives probabilities."""
        count = max(outputs, 2)
        given = self._samples.class_names
        if given and len(given) == count:
            return given
        names = self._names(count, notices)
        numbers = [number for number in self._numbers if number is not None]
        in_range = len(numbers) == len(self._numbers) and 0 <= min(numbers) <= max(numbers) < count
        if len(names) == count and (probabilities or not self._are_fractions()):
            if len(numbers) == len(self._numbers) and not in_range:
                notices.notice(
                    f"{self._file}: its labels do not run from 0 to {count - 1}, "
                    f"so they are taken as the classes' names: {listed(names)}"
                )
            return names
        if in_range and not self._samples.shows_all_classes:
            absent = sorted(set(range(count)) - set(numbers))
            notices.warn(
                f"{self._file}: layer_out is made for {count} classes, but no sample has the "
                f"label {listed(absent)}"
            )
            return [str(number) for number in range(count)]
        raise self._mismatch(names, outputs)

    def found(self, notices: Notices) -> list[str]:
        """The classes that these labels show, where no net says how many there are."""
        return self._names(0, notices)

    def numbers(self, classes: Sequence[str]) -> Array:
        """A numeric label is a class's name; if no class has a numeric name, it is an index."""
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
        """In order. `Cat` and `cat` are one class, unless the net has an output for each."""
        if None not in self._numbers:
            both = zip(self._numbers, self._texts, strict=True)
            spelt = {n or 0: text if text.isdecimal() else str(n) for n, text in both}
            return [spelt[number] for number in sorted(spelt)]
        if len(self._texts) == count:
            return sorted(self._texts, key=lambda text: (key_of(text), text))
        case = self._samples.match_case
        names = spellings(self._texts, np.bincount(self._codes), case)
        pairs = [(text, names[value_key(text, case)]) for text in self._texts]
        if merges := [f"{quoted(text)} as {quoted(name)}" for text, name in pairs if text != name]:
            remedy = "" if case else "; match_case = 1 keeps cases apart"
            notices.notice(f"{self._file}: counting {listed(merges)}{remedy}")
        return sorted(names.values(), key=lambda text: (key_of(text), text))

    def _are_fractions(self) -> bool:
        return None in self._numbers and all(map(is_number, self._texts))

    def _mismatch(self, names: list[str], outputs: int) -> InputError:
        count = max(outputs, 2)
        if self._are_fractions() or (None not in self._numbers and len(names) > 100 + count):
            return self._bad_label(
                np.array([n is None or not 0 <= n < count for n in self._numbers])[self._codes],
                f"is not a class from 0 to {count - 1}. For regression there is 1 target for each "
                f"sample, but layer_out has {counted(outputs, 'node')}; give it one target "
                "column for each node, and no softmax",
            )
        summary = (
            f"{counted(len(names), 'class')} ({listed(names)}), "
            f"but layer_out has {counted(outputs, 'node')}"
        )
        remedy = f"set node = {len(names)} there" if len(names) > 1 else "at least two are needed"
        remedy += ", or choose another label_column" if self._samples.target_names else ""
        beyond = np.array([n is not None and not 0 <= n < count for n in self._numbers])
        if None in self._numbers or not beyond.any():
            return InputError(f"{self._file}: it has {summary}; {remedy}")
        return self._bad_label(
            beyond[self._codes],
            f"is not within 0 to {count - 1}. There are {summary}; correct the label, or {remedy}",
        )

    def _bad_label(self, wrong: Array, why: str) -> InputError:
        first = int(wrong.argmax())
        label = quoted(self._texts[self._codes[first]])
        return InputError(f"{self._samples.place(first)}: the label {label} {why}")


def _number_name(value: float) -> str:
    return str(int(value)) if value.is_integer() else str(value)


def _whole_number(text: str) -> int | None:
    """Also as a spreadsheet or numpy writes it: 3,0 or 3.0e+00."""
    if not _PLAIN_NUMBER.fullmatch(text):
        return None
    if text.isdecimal():
        return int(text)
    value = float(text.replace(",", "."))
    return int(value) if value.is_integer() else None


def _key(text: str) -> str:
    number = _whole_number(text)
    return key_of(text) if number is None else str(number)
