"""`backbone: auto`: candidates that suit different kinds of sound. `training/choice.py` chooses among them."""

from typing import Annotated, Any

from pydantic import Field

from zoo.errors import ZooError
from zoo.models.backbone import Backbone, build_backbone
from zoo.models.concat import Concat, build_part
from zoo.models.device import pick_device
from zoo.registry import backbones, named

# The cheapest first. Two are from AudioSet, and err in different ways; Whisper is for speech.
CANDIDATES: list[Any] = ["mn04", "yamnet", {"name": "whisper", "weights": "openai/whisper-tiny"}]
# Where one of these is chosen, its larger sibling is fetched and tried too.
LARGER = {"whisper-tiny": {"name": "whisper", "weights": "openai/whisper-base"}}
ON_A_GPU = ["mn10", "ced_base", {"name": "whisper", "weights": "openai/whisper-small"}]


def short_name(spec: str | dict[str, Any]) -> str:
    options = named(spec, "backbone")
    weights = str(options.get("weights", "")).rpartition("/")[2]
    return weights if weights.startswith(options["name"]) and "." not in weights else options["name"]


class Auto(Concat):
    """`of` lists the candidates, the cheapest first. One whose weights cannot be had is left out, with a warning."""

    def __init__(
        self, *, of: Annotated[list[str | dict[str, Any]], Field(min_length=1, max_length=8)] = CANDIDATES
    ) -> None:
        parts, self.names, warnings = list[Backbone](), list[str](), []
        for spec in of:
            try:
                parts.append(build_part(spec))
                self.names.append(short_name(spec))
            except ZooError as error:
                warnings.append(f"backbone: auto went without {short_name(spec)}. {error}")
        if not parts:
            raise ZooError("\n".join(["None of the candidates of backbone: auto can be loaded.", *warnings]))
        self.join(parts)
        self.warnings, self._tries_larger = warnings, of == CANDIDATES
        self._larger: dict[str, Backbone | str] = {}

    def larger(self, name: str) -> tuple[str, Backbone | str] | None:
        """The name of a candidate's larger sibling, and that backbone or a warning of why it cannot be had."""
        if not (self._tries_larger and name in LARGER):
            return None
        if name not in self._larger:
            try:
                self._larger[name] = built = build_backbone(LARGER[name]).to(self.device)
                built.clean_with(self.front.cleanup)
            except ZooError as error:
                self._larger[name] = f"backbone: auto went without {short_name(LARGER[name])}. {error}"
        return short_name(LARGER[name]), self._larger[name]

    @classmethod
    def checked(cls, options: dict[str, Any], needs: str, frozen: bool) -> dict[str, Any]:
        of = options["of"] + ON_A_GPU * (options["of"] == CANDIDATES and pick_device().type == "cuda")
        for part in map(backbones.resolve, of):
            if "of" in part:
                raise ZooError("The candidates of auto are single backbones. It joins them by itself.")
            backbones.component(part["name"]).checked(part, needs, frozen)
        return options | {"of": of}
