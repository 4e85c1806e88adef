"""The models that load by name."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Tagger(NamedTuple):
    """A pretrained backbone with the classifier that it was published with."""

    backbone: Mapping[str, Any]
    summary: str


TAGGERS = {
    "yamnet": Tagger({"name": "yamnet", "fill": "zeros"}, "Google's YAMNet, with 521 AudioSet classes"),
    "ast": Tagger({"name": "ast"}, "MIT's AST, with 527 AudioSet classes"),
}
