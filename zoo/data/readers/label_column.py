"""Telling a column of classes from one of measurements or remarks."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo.audio.listing import is_audio
from zoo.data.readers.cells import as_number, text, words

# A name that ends in one of these words is of a remark, a place or a measurement.
_OTHER_THINGS = """view file path date time datetime note notes comment comments remarks annotator observer author
s sec ms hz khz db fs u bits samples freq frequency power amplitude energy entropy snr level length duration
count n index id rank order row quality confidence score probability rating channel week lat lon"""
OTHER_THINGS = frozenset(_OTHER_THINGS.split())
MOST_NUMBERED_CLASSES = 10  # Beyond this many, numbers with decimals are measurements unless they recur.
NUMBER = r"[-+]?\d+(\.\d+)?(e[-+]?\d+)?"


def _is_structure(cell: Any) -> bool:
    """JSON with objects, or a series of measured values."""
    if isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(one, dict | list | float) for one in cell)):
        return True
    written = text(cell)
    is_series = re.fullmatch(rf"[\[(]?\s*{NUMBER}([;,\s]+{NUMBER})+[;,\s]*[\])]?", written) and written.count(".") > 1
    return bool(is_series or re.match(r"""\[?\s*{\s*["'][^"']*["']\s*:""", written))


def holds_structures(cells: Sequence[Any]) -> bool:
    distinct = {text(cell): cell for cell in cells}
    return any(map(_is_structure, distinct.values()))


def _numbers(cells: Sequence[Any]) -> list[float]:
    """Its distinct values, if nearly all of them are numbers."""
    values = [as_number(one) for one in set(map(text, cells)) if one]
    numbers = [value for value in values if value is not None]
    return numbers if len(numbers) > 0.9 * len(values) else []


def holds_measurements(cells: Sequence[Any]) -> bool:
    numbers = _numbers(cells)
    is_varied = len(numbers) > max(MOST_NUMBERED_CLASSES, sum(map(bool, map(text, cells))) / 2)
    return is_varied and not all(value.is_integer() for value in numbers)


def could_be_labels(columns: dict[str, Sequence[Any]]) -> list[str]:
    """Of columns whose names do not say what they are: those of text, or else those of whole numbers that recur."""
    worded, numbered = [], []
    for name, cells in columns.items():
        filled, numbers = [one for one in map(text, cells) if one], _numbers(cells)
        has_unit = re.search(r"\(.+\)$", name) and numbers
        if not filled or has_unit or words(name).rpartition(" ")[2] in OTHER_THINGS or holds_structures(cells):
            continue
        if not numbers and not is_audio(Path(filled[0])):
            worded.append(name)
        elif numbers and all(value.is_integer() for value in numbers) and len(numbers) < len(filled):
            numbered.append(name)
    return worded or numbered
