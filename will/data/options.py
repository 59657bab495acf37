import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from will.config.option import InputPath, option
from will.data.dates import ORDERS
from will.data.dialect import (
    DELIMITER_NAMES,
    character_named,
    encoding_named,
    is_delimiter,
)
from will.data.media.audio.spectrogram import HIGHEST_RATE, LOWEST_RATE
from will.data.media.images.masks import value_of
from will.data.media.images.pixels import Background, ImageRange
from will.data.per_input import PerInput
from will.errors import OptionError

USUAL_SPLIT = 0.2
OF_ONE_INPUT = (
    "image_range",
    "image_background",
    "sample_rate",
    "clip_seconds",
    "spectrogram",
    "tokenizer",
)


def _file(meaning: str, *spellings: str) -> Any:
    return option(None, meaning, kind=InputPath, spellings=spellings)


def _columns(meaning: str, *spellings: str) -> Any:
    return option((), meaning, kind=str, many=True, spellings=spellings)


class DataOptions(PerInput):
    """Data."""

    use_mnist: bool = option(False, "Train and test on MNIST.", spellings=["mnist"])
    mnist_path: Path | None = _file(
        "A folder of four IDX files; by default ./mnist if it holds them, else will's own copy."
    )
    train_data_file: Path | None = _file(
        "The training data, a file or folder. Its format is detected from its content.",
        "train_data_bin_file",
    )
    train_data_label_file: Path | None = _file("The training labels, if in a separate file.")
    validation_data_file: Path | None = _file(
        "Data for choosing the best epoch and for early_stop."
    )
    validation_data_label_file: Path | None = _file("The validation labels, if in a separate file.")
    validation_split: float = option(
        0.0,
        "Without a validation file, hold out this fraction of each class for validation.",
        minimum=0,
        below=1,
    )
    folds: int = option(
        1,
        "Cross-validation: train this many nets, each without one part of the training data. "
        "Scores are out of fold, and the result is the mean of the nets.",
        minimum=0,
        maximum=100,
    )
    split_by_group: str | None = option(
        None, "A table's column: validation and folds take whole groups. It is no input.", kind=str
    )
    split_by_time: str | None = option(
        None,
        "A table's column of dates or numbers: validation takes the latest rows. "
        "By default will looks for such a column; none turns that off.",
        kind=str,
    )
    test_data_file: Path | None = _file("Test data.", "test_data_bin_file")
    test_data_label_file: Path | None = _file("The test labels, if in a separate file.")
    extra_test_data_file: Path | None = _file("More test data, evaluated once at the end.")
    aem: bool = option(False, "Autoencoder: the target is the input.")
    class_weights: tuple[float | str, ...] = option(
        (),
        "A weight on the training loss for each class; balanced gives all classes equal weight.",
        kind=float,
        many=True,
        minimum=0,
        choices=["balanced"],
    )
    quantiles: tuple[float, ...] = option(
        (),
        "For a regression, levels such as 0.1, 0.9. Predictions gain a column for each, which is "
        "calibrated on held-out samples.",
        kind=float,
        many=True,
        above=0,
        below=1,
    )
    horizon: int | None = option(
        None,
        "Makes the table a time series, and the task a forecast of this many steps.",
        kind=int,
        minimum=1,
        maximum=10_000,
    )
    time_column: str | None = option(
        None, "A forecast's column of dates or step numbers; by default guessed.", kind=str
    )
    series_column: tuple[str, ...] = _columns(
        "The columns that tell a forecast's series apart, or none; by default guessed.",
        "series_columns",
    )
    season: int | None = option(
        None,
        "The steps after which a series tends to repeat; by default a day, a week or a year.",
        kind=int,
        minimum=1,
        maximum=10_000,
    )
    label_column: tuple[str, ...] = _columns(
        "A table's target columns, by name or counting from 1; "
        "by default one named label, target, class or y, else the last.",
        "label_columns",
    )
    ignore_columns: tuple[str, ...] = _columns("Table columns to leave out of the inputs.")
    id_column: str | None = option(
        None, "A table's column that names its rows in predictions. It is no input.", kind=str
    )
    output_columns: tuple[str, ...] = _columns(
        "The columns that predictions are written with: a target, for its prediction, or any "
        "column of the data to predict."
    )
    text_columns: tuple[str, ...] = _columns("Numeric columns to treat as categories.")
    column_types: tuple[str, ...] = _columns(
        "Corrects the types that table.ini infers, as in `zip: category, notes: text`. "
        "The types are number, category, date, text, image and audio, and those of plugins."
    )
    date_order: str | None = option(
        None,
        "Whether 01/02/03 is day, month, year, or another order; by default the column shows it.",
        kind=str,
        choices=ORDERS,
    )
    missing_values: str = option(
        "error",
        "How to treat an empty or NA cell: drop leaves its row out; fill uses the training median.",
        choices=["error", "drop", "fill"],
    )
    decimal_mark: str = option(
        "auto", "Whether a table writes 1.5 or 1,5.", choices=["auto", "point", "comma"]
    )
    delimiter: str | None = option(
        None,
        "What separates a table's cells: comma, semicolon, tab, bar, blanks, none, or one "
        "character; by default its lines show it.",
        kind=str,
    )
    header: int | str = option(
        "auto",
        "Whether a table starts with the columns' names, or the number of the line that has them.",
        kind=int,
        minimum=0,
        choices={"auto": "auto", "yes": "yes", "true": "yes", "no": "no", "false": "no"},
    )
    quotes: bool | None = option(
        None,
        "Whether quote marks enclose a table's cells; by default they do, unless they are stray.",
        kind=bool,
    )
    encoding: str | None = option(
        None, "Of tables, lists and label files, as in cp1251; by default it is detected.", kind=str
    )
    sheet: str | None = option(None, "A workbook's sheet, by name or counting from 1.", kind=str)
    missing_words: tuple[str, ...] = option(
        (),
        "What marks a missing value besides an empty cell, or none; "
        "by default NA, NaN, null, ? and the like.",
        kind=str,
        many=True,
    )
    match_case: bool = option(False, "Keep apart classes and categories that differ only in case.")
    tag_separator: str | None = option(
        None,
        "What separates several labels in one cell: comma, semicolon, bar, blanks, other "
        "characters, or none; by default the labels show it.",
        kind=str,
    )
    skip_bad_images: bool = option(
        False, "Skip unreadable images and recordings, and name them.", spellings=["skip_bad_files"]
    )
    image_range: tuple[float, ...] = option(
        (),
        "The values of black and white in images with more than 8 bits, as in `0, 4095`; "
        "by default the training images show them.",
        kind=float,
        many=True,
    )
    image_background: str | None = option(
        None,
        "The colour behind transparent parts, such as black or 808080; "
        "by default one on which the training images show.",
        kind=str,
    )
    image_scale: float | None = option(
        None,
        "For masks: what a large image is resized by, before it is cut into tiles; by default 1.",
        kind=float,
        minimum=0.01,
        maximum=4,
    )
    ignore_label: tuple[str, ...] = option(
        (),
        "The values of a mask that count for nothing, such as 255, or colours such as ff00ff.",
        kind=str,
        many=True,
    )
    sample_rate: int | None = option(
        None,
        "The rate in Hz that recordings are resampled to; by default that of the training "
        "recordings, up to 32000.",
        kind=int,
        minimum=LOWEST_RATE,
        maximum=HIGHEST_RATE,
    )
    clip_seconds: float | None = option(
        None,
        "The length of sound that the net sees at once; by default enough for 95% of the "
        "training recordings, up to 5.",
        kind=float,
        minimum=0.01,
        maximum=600,
    )
    spectrogram: str | None = option(
        None,
        "Makes spectrograms as that pretrained net was given them, and not to fit the input.",
        kind=str,
        choices=["whisper"],
    )
    tokenizer: str | None = option(
        None,
        "For feature = tokens: hf://OWNER/NAME, or a folder that has a tokenizer.json.",
        kind=str,
    )
    class_level: int | None = option(
        None,
        "Which folders name the classes: 1 for those in the data's folder, 2 for those one deeper. "
        "It is needed where both readings are plausible.",
        kind=int,
        minimum=1,
    )

    holds_out = True
    """False for a refit, which learns from every sample."""
    groups_by_id = False
    """True for the run that scores new ids: a repeated id then acts as `split_by_group`."""

    def validate(self) -> None:
        self.types_of_columns()
        self.pixels()
        self.ignored_values()
        if self.split_by_group and self.splitting_time:
            raise OptionError("split either by group or by time, not by both", "split_by_time")
        if self.delimiter and not is_delimiter(character_named(self.delimiter)):
            raise OptionError(
                f"delimiter must be one character, or one of {', '.join(DELIMITER_NAMES.values())}",
                "delimiter",
            )
        if self.encoding and not encoding_named(self.encoding):
            raise OptionError(
                "encoding must be one that Python knows, such as utf-8, cp1251 or shift_jis",
                "encoding",
            )
        if list(self.quantiles) != sorted(set(self.quantiles)):
            raise OptionError("quantiles must rise, as in 0.1, 0.5, 0.9", "quantiles")
        for key in ("validation_data_file", "split_by_group", "aem", "folds"):
            if self.horizon and getattr(self, key) and (key != "folds" or self.folds > 1):
                raise OptionError(f"a forecast is scored by a backtest; remove {key}", key)
        weights = self.class_weights
        if "balanced" in weights and len(weights) > 1:
            raise OptionError("class_weights is either balanced or a list", "class_weights")
        if weights and "balanced" not in weights and not math.fsum(map(float, weights)):
            raise OptionError("class_weights are all 0, so nothing would train", "class_weights")
        for part in ("train", "validation", "test"):
            file, labels = self.files(part)
            if labels and not file and not self.use_mnist:
                key = f"{part}_data_label_file"
                raise OptionError(f"{key} is set, but {part}_data_file is not", key)

    def pixels(self) -> tuple[ImageRange | None, Background | None]:
        ends, colour = self.image_range, self.image_background
        if ends and (len(ends) != 2 or ends[0] >= ends[1]):
            raise OptionError("image_range must be black, white, as in 0, 4095", "image_range")
        try:
            background = Background(colour) if colour else None
        except ValueError as error:
            raise OptionError(
                f"image_background = {colour} is no colour; write white, black, or six "
                "hexadecimal digits such as 808080",
                "image_background",
            ) from error
        return ImageRange(ends[0], ends[1]) if ends else None, background

    def ignored_values(self) -> list[int]:
        """The mask values in `ignore_label`. Six digits are a colour."""
        try:
            return [
                int(text if re.fullmatch(r"-?\d{1,5}", text) else value_of(Background(text).rgb))
                for text in self.ignore_label
            ]
        except ValueError as error:
            raise OptionError(
                "ignore_label takes whole numbers, or colours such as black or ff00ff",
                "ignore_label",
            ) from error

    def types_of_columns(self) -> list[tuple[str, str]]:
        pairs = [item.rpartition(":")[::2] for item in self.column_types]
        found = [(name.strip(), kind.strip().lower()) for name, kind in pairs]
        for item, (name, kind) in zip(self.column_types, found, strict=True):
            if not name or not kind:
                raise OptionError(
                    f"column_types has {item!r}; write COLUMN: TYPE, as in zip: category. "
                    "To leave a column out, list it in ignore_columns",
                    "column_types",
                )
        return found

    def idle_options(self) -> Iterable[str]:
        if self.validation_data_file or self.horizon:
            yield "split_by_time"
        in_folds = self.folds > 1 and not self.splitting_time
        replaced = self.validation_data_file or self.horizon or in_folds
        if replaced and self.validation_split:
            yield "validation_split"
        if not self.use_mnist:
            yield "mnist_path"

    @property
    def splitting_time(self) -> str | None:
        return None if (self.split_by_time or "").lower() == "none" else self.split_by_time

    @property
    def held_out_fraction(self) -> float:
        """The share that the keys set aside. Folds replace a split, unless it is by time."""
        if not self.holds_out or (self.folds > 1 and not self.splitting_time):
            return 0.0
        by_column = self.split_by_group or self.splitting_time
        return self.validation_split or (USUAL_SPLIT if by_column else 0.0)

    @property
    def never_inputs(self) -> list[tuple[str, str]]:
        """The columns that a key keeps from the inputs, each with that key."""
        named = [(name, "ignore_columns") for name in self.ignore_columns]
        return named + [
            (n, key) for key in ("id_column", "split_by_group") if (n := vars(self)[key])
        ]

    def files(self, part: str) -> tuple[Path | None, Path | None]:
        """The data file and the label file of train, validation, test or extra_test."""
        return getattr(self, f"{part}_data_file"), getattr(self, f"{part}_data_label_file", None)
