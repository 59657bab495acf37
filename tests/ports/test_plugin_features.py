"""A plugin adds a type of column."""

import numpy as np
import pytest
from support import will, will_json, write
from support.ports import rows_of

PLUGIN = """
from dataclasses import dataclass
import numpy as np
import will

@will.register("angle")
@dataclass(frozen=True)
class Angle(will.Feature):
    turn: float = 360.0

    @classmethod
    def fit(cls, column):
        return cls(column.name, 360.0 if np.nanmax(column.numbers()) > 7 else 2 * np.pi)

    def input_names(self):
        return [f"cos {self.column}", f"sin {self.column}"]

    def encode(self, column):
        angles = column.numbers() * 2 * np.pi / self.turn
        return np.nan_to_num([np.cos(angles), np.sin(angles)])
"""
KEYS = "train_data_file=t.csv", "column_types=wind: angle", "folds=1", "kernels=reference"
TRAIN = ["-c", "table.ini", "--train", *(f"-s{key}" for key in KEYS)]


@pytest.fixture(autouse=True)
def winds():
    angles = np.random.default_rng(0).uniform(0, 360, 200)
    write("t.csv", "wind,y\n" + "".join(f"{a:.1f},{np.cos(np.radians(a)):.4f}\n" for a in angles))
    write("new.csv", "wind\n1\n361\n180\n")


def test_it_is_fitted_stored_and_applied():
    facts = will_json(*TRAIN, "--plugin", write("angle.py", PLUGIN))
    assert facts["validation_r2"] > 0.9
    model = "-m", facts["checkpoint"]
    said = rows_of(will(*model, "--plugin", "angle.py", "--predict", "new.csv").stdout)
    first, second, third = (float(row["prediction"]) for row in said)
    assert first == pytest.approx(second, abs=1e-4) and first > 0.7 and third < -0.7
    assert "--plugin" in will(*model, "--predict", "new.csv").stderr
    assert will(*model, "--plugin", "angle.py", "--export", "m.onnx").exit_code == 0
    raw = will(*model, "--plugin", "angle.py", "--export", "m.onnx", "-sonnx_input=raw")
    assert "cannot hold the angle column 'wind'" in raw.stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("@dataclass(frozen=True)\n", "", "put @dataclass(frozen=True) above it"),
        ("def encode", "def encoded", "it needs a method encode"),
        (", np.sin(angles)", "", "must give 2 arrays"),
        ("np.nan_to_num(", "np.log(", "gave NaN or infinity"),
        ('"angle"', '"number"', "is taken by will"),
        ("360.0 if", "np.ones(2) if", "cannot store"),
        ("self.turn\n", "self.trun\n", "angle.py:19: AttributeError"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_its_mistakes_are_named(old, new, words):
    result = will(*TRAIN, "--plugin", write("angle.py", PLUGIN.replace(old, new)))
    assert words in result.stderr and result.exit_code, result.stderr
