"""Whose word a row is: a person's label, a model's guess, or a person's verdict on one."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from zoo.data.readers.cells import as_number, text, words
from zoo.errors import ZooError


class Verdict(Enum):
    ACCEPTED = "y yes 1 true t x ✓ ✔ ok tp pos correct right valid accept accepted confirmed verified keep ja oui sí si"
    REJECTED = "n no 0 false f fp neg incorrect wrong invalid reject rejected nein non"
    OPEN = "? u unk unknown unsure uncertain maybe skip skipped na n/a pending unchecked unverified todo"


SPELLINGS = {word: verdict for verdict in Verdict for word in verdict.value.split()} | {"": Verdict.OPEN}
# Under these names a "no" says that nobody has listened yet.
PROGRESS_COLUMNS = "checked", "reviewed"
HIGHEST_RATING = 10
HOW_TO_JUDGE = (
    "A guess is no label until a person has judged it. Add a column 'valid' with y or n for each row that you have "
    "checked. Or set data.reviewed=rows if you have checked every row, and data.reviewed=all if you have also marked "
    "whatever the model missed. If a person gave the scores, set data.columns.score=null."
)


def _spelling(cell: Any) -> str:
    return text(cell).casefold().removesuffix(".0")


def holds_verdicts(cells: Sequence[Any]) -> bool:
    filled = list(filter(None, map(_spelling, cells)))
    return 2 * sum(cell in SPELLINGS for cell in filled) > len(filled)


def accepts_any(cells: Sequence[Any]) -> bool:
    return any(SPELLINGS.get(_spelling(cell)) is Verdict.ACCEPTED for cell in cells)


def verdict_in(cell: Any, column: str) -> Verdict:
    if (verdict := SPELLINGS.get(_spelling(cell))) is None:
        raise ZooError(
            f"'{text(cell)}' in '{column}' is not y, n or ? (data.columns.verdict=null leaves the column out)"
        )
    is_pending = verdict is Verdict.REJECTED and words(column).endswith(PROGRESS_COLUMNS)
    return Verdict.OPEN if is_pending else verdict


def holds_scores(cells: Sequence[Any], timed: bool) -> bool:
    """Whether a model could have written them. People rate in words, or in whole numbers up to ten.

    A detector's table may have no rows, and its scores may be percentages or logits.
    """
    values = [as_number(text(cell).removesuffix("%")) for cell in cells if text(cell)]
    numbers = [value for value in values if value is not None]
    if not numbers or 2 * len(numbers) < len(values):
        return not cells
    is_probability, is_whole = all(0 <= value <= 1 for value in numbers), all(value.is_integer() for value in numbers)
    if timed and (not is_whole or max(numbers) > HIGHEST_RATING):
        return True
    return (is_probability and (not is_whole or set(numbers) == {1})) or any("%" in text(cell) for cell in cells)
