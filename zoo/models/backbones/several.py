"""Names that stand for several backbones: `concat` joins them, and for `auto` the run chooses among them."""

from typing import Annotated, Any

from pydantic import Field

from zoo.errors import ZooError
from zoo.models.device import pick_device
from zoo.models.spec import BackboneKind, BackboneSpec, Options, describe
from zoo.progress import say
from zoo.registry import backbones, named

# The cheapest first. Two are from AudioSet, and err in different ways; Whisper is for speech.
CANDIDATES: list[Any] = [
    "mn04",
    {"name": "yamnet", "overlap": False},
    {"name": "whisper", "weights": "openai/whisper-tiny"},
]
# Where one of these is chosen, its larger sibling is fetched and tried too.
LARGER = {"whisper-tiny": {"name": "whisper", "weights": "openai/whisper-base"}}
ON_A_GPU = ["mn10", "ced_base", {"name": "whisper", "weights": "openai/whisper-small"}]


class _Several(BackboneKind):
    @classmethod
    def range_hz(cls, options: Options) -> float:
        return max(backbones.component(part["name"]).range_hz(part) for part in map(backbones.resolve, options["of"]))


class Concat(_Several):
    """Each part processes the clip in its own way, and shares its cached features with runs that use it alone."""

    def __init__(self, *, of: Annotated[list[str | Options], Field(min_length=2, max_length=8)]) -> None: ...

    @classmethod
    def checked(cls, options: Options, needs: str, frozen: bool, device: str) -> Options:
        if needs != "pooled" or not frozen:
            raise ZooError(
                "concat joins frozen, pooled features, so it takes ridge, linear or mlp, and no fine-tuning."
            )
        parts = [backbones.resolve(spec) for spec in options["of"]]
        if any("of" in part for part in parts):
            raise ZooError("List every backbone in one concat, and not concat or auto.")
        return options | {"of": parts}


class Auto(_Several):
    """`of` lists the candidates, the cheapest first."""

    fine_tuning = {"lr": None}  # That of whichever is chosen.

    def __init__(
        self, *, of: Annotated[list[str | Options], Field(min_length=1, max_length=8)] = CANDIDATES
    ) -> None: ...

    @classmethod
    def checked(cls, options: Options, needs: str, frozen: bool, device: str) -> Options:
        of = options["of"]
        if of == CANDIDATES and pick_device(device) == "cuda":
            of = of + ON_A_GPU
        for part in map(backbones.resolve, of):
            if "of" in part:
                raise ZooError("The candidates of auto are single backbones. It joins them by itself.")
            backbones.component(part["name"]).checked(part, needs, frozen, device)
        return options | {"of": of}

    @classmethod
    def augment_for_tuning(cls, options: Options) -> list[str]:
        """What suits every candidate."""
        names = (named(part, "backbone")["name"] for part in options["of"])
        first, *others = (backbones.component(name).tuning_augment for name in names)
        return [name for name in first if all(name in own for own in others)]


def short_name(backbone: str | Options) -> str:
    options = named(backbone, "backbone")
    weights = str(options.get("weights", "")).rpartition("/")[2]
    return weights if weights.startswith(options["name"]) and "." not in weights else options["name"]


def _left_out(backbone: str | Options, error: ZooError) -> str:
    """Prints the error, and returns a warning for the results and the model's card.

    The error and a user's options may hold local paths, so the warning is made of neither.
    """
    say(str(error))
    is_ours = backbone in (*CANDIDATES, *LARGER.values(), *ON_A_GPU)
    name = short_name(backbone) if is_ours else named(backbone, "backbone")["name"].partition(":")[0]
    return f"backbone: auto went without {name}, which could not be loaded."


def _fetched(backbone: str | Options, seed: int) -> BackboneSpec:
    """Raises unless its weights are at hand."""
    spec = describe(backbone, seed)
    assert spec.weights_key
    return spec


class Candidates(dict[str, BackboneSpec]):
    """Those of `auto`, by name. One whose weights cannot be had is left out, with a warning."""

    def __init__(self, of: list[Any], seed: int) -> None:
        failures = []
        for backbone in of:
            name = short_name(backbone)
            try:
                self[f"{name} ({len(self) + 1})" if name in self else name] = _fetched(backbone, seed)
            except ZooError as error:
                failures.append((backbone, error))
        if not self:
            reasons = [f"{short_name(backbone)}: {error}" for backbone, error in failures]
            raise ZooError("\n".join(["None of the candidates of backbone: auto can be loaded.", *reasons]))
        self.names, self.warnings = list(self), [_left_out(backbone, error) for backbone, error in failures]
        self.are_default = of == CANDIDATES
        self._failures: dict[str, str] = {}

    def __missing__(self, name: str) -> BackboneSpec:
        self[name] = _fetched(next(larger for larger in LARGER.values() if short_name(larger) == name), 0)
        return self[name]

    def larger_than(self, names: list[str]) -> tuple[list[str], list[str]]:
        """The names of their larger siblings, and a warning for each that cannot be had."""
        wanted = {short_name(larger): larger for name, larger in LARGER.items() if name in names and self.are_default}
        for name in wanted.keys() - self.keys() - self._failures.keys():
            try:
                self.__missing__(name)
            except ZooError as error:
                self._failures[name] = _left_out(wanted[name], error)
        warnings = [self._failures[name] for name in wanted if name in self._failures]
        return [name for name in wanted if name in self], warnings
