"""Turns the preprocessing of formats 1 and 2 into the schema of format 3.

Those had one input and one output, and a key for each step, which could be absent or null.
"""

from typing import Any

from will.net import FIRST, LAST

_KEYS = {
    *("image_range", "image_background", "image_fit", "spectrogram", "dialect", "columns"),
    *("input_peak", "input_scaling", "target_names", "classes", "tags", "target_scaling"),
    "thresholds",
}


def migrated(old: dict[str, Any]) -> dict[str, Any]:
    """Raises TypeError, ValueError, KeyError or AttributeError if it is damaged."""
    if unknown := old.keys() - _KEYS:
        raise ValueError(f"unknown key {min(unknown)[:40]!r}")
    listed, dialect = old.get("columns") or [], old.get("dialect")
    columns = [_column(each) for each in listed if "left_out" not in each]
    target = {
        "columns": old.get("target_names"),
        "classes": old.get("classes"),
        "tags": old.get("tags"),
        "scaling": _scaling(old.get("target_scaling")),
        "thresholds": old.get("thresholds"),
    }
    return {
        "columns": [each | {"input": FIRST} for each in columns or [_sample(old)]],
        "inputs": {
            FIRST: {"scaling": _scaling(old.get("input_scaling")), "peak": old.get("input_peak")}
        },
        "outputs": {LAST: {key: value for key, value in target.items() if value is not None}},
        "left_out": {each["name"]: each["left_out"] for each in listed if "left_out" in each},
        "dialect": _dialect(dialect) if dialect and columns else None,
    }


def _column(old: dict[str, Any]) -> dict[str, Any]:
    new = {key: value for key, value in old.items() if value is not None}
    if "type" not in new:  # for a net without column_embedding
        is_number = "categories" not in new
        return new | (
            {"type": "number", "exact": True}
            if is_number
            else {"type": "category", "one_hot": True}
        )
    if "centre" in new:
        new["fill"], new["exact"] = new.pop("centre"), True
    if "slots" in new:
        new["slots"] = int(new["slots"])
    if each_spelt := new.get("categories"):
        new["categories"] = [each[0] for each in each_spelt]
        new["spellings"] = {text: at for at, each in enumerate(each_spelt) for text in each[1:]}
    return new


def _sample(old: dict[str, Any]) -> dict[str, Any]:
    """Those formats do not say whether a net learnt from images or from arrays."""
    if old.get("spectrogram"):
        return {"name": "", "type": "audio", "spectrogram": old["spectrogram"]}
    fit, colour = old.get("image_fit") or {}, old.get("image_background")
    image = {
        "column": "",
        "fit": fit if isinstance(fit, dict) else {"method": fit},
        "range": old.get("image_range"),
        "background": colour and {"colour": colour},
    }
    titles = old["dialect"]["columns"] if old.get("dialect") else []
    return {"name": "", "type": "array", "as_image": image, "titles": titles}


def _dialect(old: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in old.items() if value is not None}


def _scaling(old: dict[str, Any] | None) -> dict[str, Any] | None:
    return old and {"mean": old["mean"], "std": old["deviation"]}
