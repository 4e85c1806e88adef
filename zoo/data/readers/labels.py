"""From labels as they were written, in a cell or a folder's name, to classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from zoo.data.readers.cells import text
from zoo.errors import Finding, finding

Written = str | tuple[str, ...]
QUOTED = r"""'([^']*)'|"([^"]*)\""""
# No space after the sign, then a space: AudioSet writes "Dog,Chicken, rooster" for two classes.
SEPARATORS = (r";", r",(?! )", r",")


def _clean(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(unicodedata.normalize("NFC", name) for name in map(text, names) if name))


def _is_list(label: str) -> bool:
    """As pandas, NumPy or JSON write one. "[noise]" is a name."""
    return bool(re.fullmatch(rf"[\[({{]\s*((np\.str_\()?({QUOTED}|\d+)\)?[,\s]*)*[\])}}]|\[[^\[\]]+,[^\[\]]+\]", label))


def _items(label: str) -> tuple[str, ...]:
    quoted = [single or double for single, double in re.findall(QUOTED, label)]
    return _clean(quoted or re.split("," if "," in label else " ", label[1:-1]))


def _split_on(separator: str, names: set[str]) -> dict[str, tuple[str, ...]]:
    """A sign separates if the parts of a name also stand elsewhere: `dog,rain` beside `dog` and `rain`.

    A comma with a space after it, which prose uses too, must show that for every part of each name.
    """
    parts = {name: _clean(re.split(separator, name)) for name in names}
    uses = Counter(part for combination in set(map(frozenset, parts.values())) for part in combination)
    several = {name: own for name, own in parts.items() if len(own) > 1}
    if separator == ",":
        return {name: own for name, own in several.items() if all(uses[part] > 1 for part in own)}
    return several if any(uses[part] > 1 for own in several.values() for part in own) else {}


def classes_of(
    written: Iterable[Written], separator: str | None
) -> tuple[dict[Written, tuple[str, ...]], list[Finding]]:
    """Each distinct label's classes, and a warning if a separator was inferred. `|` and lists always separate."""
    classes = {
        label: _clean(label)
        if isinstance(label, tuple)
        else _items(label)
        if _is_list(label)
        else _clean(label.replace(separator or "|", "|").split("|"))
        for label in set(written)
    }
    plain = {label for label in classes if isinstance(label, str) and "|" not in label and not _is_list(label)}
    inferred: list[str] = []
    for sign in SEPARATORS if separator is None else ():
        split = _split_on(sign, {name for names in classes.values() for name in names})
        for label in plain:
            classes[label] = _clean(part for name in classes[label] for part in split.get(name, [name]))
        inferred += sorted(split)
    names = {name for own in classes.values() for name in own}
    whole = {name: bare for name in names if (bare := re.sub(r"(?<=\d)\.0$", "", name)) in names}  # 1.0 beside 1.
    doubtful = sorted(n for n in names if re.search(r";|,\S", n) or (" " in n and set(n.split()) <= names))
    kind = 'Labels that are read as several classes, which data.label_separator="|" keeps whole'
    warnings = finding(kind, inferred, 3)
    if separator is None:
        warnings += finding("Labels that are one class each, unless data.label_separator parts them", doubtful, 3)
    return {label: _clean(whole.get(name, name) for name in own) for label, own in classes.items()}, warnings
