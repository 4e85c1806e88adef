"""From labels as they were written, in a cell or a folder's name, to classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from zoo.data.cells import text
from zoo.errors import finding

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
    """A name is several if each of its parts also stands elsewhere: `dog,rain` beside `dog` and `rain`.

    One such name shows that the sign separates. Only a comma with a space after it, which prose uses too, must show
    that for each name.
    """
    parts = {name: _clean(re.split(separator, name)) for name in names}
    uses = Counter(part for combination in set(map(frozenset, parts.values())) for part in combination)
    several = {name: own for name, own in parts.items() if len(own) > 1}
    shown = {name: own for name, own in several.items() if all(uses[part] > 1 for part in own)}
    return several if shown and separator != "," else shown


def classes_of(written: Iterable[Written], separator: str | None) -> tuple[dict[Written, tuple[str, ...]], list[str]]:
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
    kind = 'Labels that are read as several classes, which data.label_separator="|" would keep whole'
    return classes, finding(kind, inferred, 3)
