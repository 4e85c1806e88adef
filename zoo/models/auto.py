"""`backbone: auto`: candidates that suit different kinds of sound. `training/choice.py` chooses among them."""

from typing import Annotated, Any

from pydantic import Field

from zoo.errors import ZooError
from zoo.models.backbone import Backbone, build_backbone
from zoo.models.concat import Concat, build_part
from zoo.models.device import pick_device
from zoo.progress import say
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


def _left_out(spec: str | dict[str, Any], error: ZooError) -> str:
    """Prints the error, and returns a warning for the results and the model's card.

    The error and a user's options may hold local paths, so the warning is made of neither.
    """
    say(str(error))
    is_ours = spec in (*CANDIDATES, *LARGER.values(), *ON_A_GPU)
    name = short_name(spec) if is_ours else named(spec, "backbone")["name"].partition(":")[0]
    return f"backbone: auto went without {name}, which could not be loaded."


class Auto(Concat):
    """`of` lists the candidates, the cheapest first. One whose weights cannot be had is left out, with a warning."""

    fine_tuning = {"lr": None}

    def __init__(
        self, *, of: Annotated[list[str | dict[str, Any]], Field(min_length=1, max_length=8)] = CANDIDATES
    ) -> None:
        built, failures = dict[str, Backbone](), []
        for spec in of:
            name = short_name(spec) + f" ({len(built) + 1})" * (short_name(spec) in built)
            try:
                built[name] = build_part(spec)
            except ZooError as error:
                failures.append((spec, error))
        if not built:
            reasons = [f"{short_name(spec)}: {error}" for spec, error in failures]
            raise ZooError("\n".join(["None of the candidates of backbone: auto can be loaded.", *reasons]))
        self.join(list(built.values()))
        self.built, self.names = built, list(built)
        self.warnings = [_left_out(spec, error) for spec, error in failures]
        self._larger, self._failures = LARGER if of == CANDIDATES else {}, dict[str, str]()

    def larger_than(self, names: list[str]) -> tuple[list[str], list[str]]:
        """Builds their larger siblings. Returns the names of those, and a warning for each that cannot be had."""
        specs = {short_name(spec): spec for name, spec in self._larger.items() if name in names}
        for name in specs.keys() - self.built.keys() - self._failures.keys():
            try:
                self.built[name] = build_backbone(specs[name]).to(self.device)
                self.built[name].clean_with(self.front.cleanup)
            except ZooError as error:
                self._failures[name] = _left_out(specs[name], error)
        return [name for name in specs if name in self.built], [self._failures[n] for n in specs if n in self._failures]

    @classmethod
    def checked(cls, options: dict[str, Any], needs: str, frozen: bool, device: str) -> dict[str, Any]:
        of = options["of"] + ON_A_GPU * (options["of"] == CANDIDATES and pick_device(device).type == "cuda")
        for part in map(backbones.resolve, of):
            if "of" in part:
                raise ZooError("The candidates of auto are single backbones. It joins them by itself.")
            backbones.component(part["name"]).checked(part, needs, frozen, device)
        return options | {"of": of}
