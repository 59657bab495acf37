"""The run folders that earlier releases wrote give what they gave then. See released/make.py."""

import json
import shutil
from pathlib import Path

import pytest
from support import assert_close, require, will

RELEASED = Path(__file__).with_name("released")
CASES = sorted(path.parent for path in RELEASED.glob("*/*/expected.json"))
TOLERANCE = 1e-4  # processors round differently
# These resume as they did, but their scores at a threshold, and their results, are now others.
FLATTERED = ("validation_f1", "validation_accuracy", "validation_balanced_accuracy")
OTHER_RESULTS = ("by-time", "photos", "thresholds")


def run(*arguments):
    result = will(*arguments, "-s", "kernels=reference", "--json")
    assert result.exit_code == 0, result.output
    assert "data has changed" not in result.stderr
    return json.loads(result.stdout)


def assert_predicts(model, new, expected, tolerance=TOLERANCE):
    rows = run(*model, "--predict", new)["predictions"]
    assert_close([row["outputs"] for row in rows], [row["outputs"] for row in expected], tolerance)
    if isinstance(expected[0]["prediction"], str):
        assert [row["prediction"] for row in rows] == [row["prediction"] for row in expected]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}-{case.name}")
def test_a_released_run_predicts_and_resumes_as_it_did(case):
    if package := {"audio": "soundfile", "search": "optuna"}.get(case.name):
        require(package)
    shutil.copytree(case, ".", dirs_exist_ok=True)
    expected = json.loads((case / "expected.json").read_text(encoding="utf-8"))
    assert_predicts(expected["model"], expected["new"], expected["predictions"])

    if resumed := expected.get("resumed"):
        facts = run(*resumed["command"])
        history = "trials" if "trials" in resumed else "epochs"
        for row, then in zip(facts[history], resumed[history], strict=True):
            then = {
                k: v for k, v in then.items() if case.name != "thresholds" or k not in FLATTERED
            }
            now = {key: row[key] for key in then}
            assert now == pytest.approx(then, rel=TOLERANCE, abs=TOLERANCE / 10)
        tolerance = 0.02 if case.name in OTHER_RESULTS else TOLERANCE
        assert_predicts(
            ["-m", facts["checkpoint"]], expected["new"], resumed["predictions"], tolerance
        )
