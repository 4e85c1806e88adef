"""Names to components. A component is imported when it is first asked for."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from zoo.errors import ZooError, suggest

Component = TypeVar("Component", bound=Callable[..., Any])


class Strict(BaseModel):
    """Settings that refuse unknown keys and wrong types."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, protected_namespaces=())


Settings = TypeVar("Settings", bound=BaseModel)


def validated(schema: type[Settings], values: Mapping[str, Any], where: str = "") -> Settings:
    """`values` as `schema`, or one error that lists every wrong key under its dotted name."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems: dict[str, list[str]] = {}
        for problem in error.errors():
            owner: type[BaseModel] = schema
            path = [where] if where else []
            for part in map(str, problem["loc"]):
                known = owner.model_fields
                path.append(part)
                if part.isdigit() and part not in known:  # A place in a list of such settings.
                    continue
                kind = known[part].annotation if part in known else None
                nested = [k for k in (kind, *get_args(kind)) if isinstance(k, type) and issubclass(k, BaseModel)]
                if not nested:
                    break
                owner = nested[0]
            if problem["type"] == "extra_forbidden":
                message = f"unknown key. {suggest(path[-1], known)}"
            else:
                message = problem["msg"].removeprefix("Value error, ")
            problems.setdefault(".".join(path), []).append(message)
        raise ZooError("\n".join(f"{key}: {'; or '.join(why)}" for key, why in problems.items())) from None


def named(spec: str | Mapping[str, Any], kind: str) -> dict[str, Any]:
    """A bare name, or a name with options, as a mapping."""
    options = {"name": spec} if isinstance(spec, str) else dict(spec)
    if not isinstance(options.get("name"), str):
        raise ZooError(f"The {kind} {spec} needs a name.")
    return options


@cache
def _options_schema(component: Callable[..., Any]) -> type[Strict]:
    fields: dict[str, Any] = {
        name: (Any if p.annotation is p.empty else p.annotation, ... if p.default is p.empty else p.default)
        for name, p in inspect.signature(component, eval_str=True).parameters.items()
        if p.kind is p.KEYWORD_ONLY
    }
    return create_model("Options", __base__=Strict, **fields)


@dataclass(frozen=True)
class Entry:
    """`target` is the component or its "module:name". `fixed` are leading arguments."""

    target: str | Callable[..., Any]
    summary: str
    fixed: tuple[Any, ...] = ()


class Registry:
    """The components of one kind. A component's keyword-only parameters are its options in a recipe.

    A name such as "timm:<model>" stands for a family: what follows the colon is the component's first argument.
    """

    def __init__(self, kind: str, built_in: Mapping[str, Entry], group: str | None = None) -> None:
        self.kind, self._group = kind, group or f"zoo.{kind}s"
        self._built_in = built_in

    @cached_property
    def entries(self) -> dict[str, Entry]:
        points = entry_points(group=self._group)
        plugins = {p.name: Entry(p.value, f"From {p.module}") for p in points if p.name not in self._built_in}
        return {**self._built_in, **plugins}

    def is_built_in(self, name: str) -> bool:
        return name in self._built_in

    def register(self, name: str) -> Callable[[Component], Component]:
        """A decorator that makes a class or function available to recipes as `name`."""
        if name in self._built_in:
            raise ZooError(f"The {self.kind} '{name}' is built in. Register yours under another name.")

        def add(component: Component) -> Component:
            self.entries[name] = Entry(component, (component.__doc__ or "").strip().partition("\n")[0])
            return component

        return add

    def _entry(self, name: str) -> Entry:
        family, _, member = name.partition(":")
        for known, entry in self.entries.items():
            if member and known.startswith(f"{family}:<"):
                return Entry(entry.target, entry.summary, (member,))
            if known == name:
                return entry
        raise ZooError(f"Unknown {self.kind} '{name}'. {suggest(name, self.entries)}")

    def known(self, spec: str | Mapping[str, Any]) -> dict[str, Any]:
        """`spec` as a mapping, with its name checked. Nothing is imported."""
        options = named(spec, self.kind)
        self._entry(options["name"])
        return options

    def component(self, name: str) -> Any:
        target = self._entry(name).target
        return resolve_name(target) if isinstance(target, str) else target

    def defaults(self, name: str) -> dict[str, Any]:
        options = _options_schema(self.component(name)).model_fields
        return {key: option.default for key, option in options.items() if not option.is_required()}

    def resolve(self, spec: str | Mapping[str, Any]) -> dict[str, Any]:
        """`{"name": ..., option: ...}` with its options checked and every default filled in."""
        given = self.known(spec)
        name = given.pop("name")
        where = {"dataset": "data", "augmentation": f"augment.{name}"}.get(self.kind, self.kind)
        return {"name": name, **validated(_options_schema(self.component(name)), given, where).model_dump()}

    def create(self, spec: Mapping[str, Any], *arguments: Any) -> Any:
        options = self.resolve(spec)
        name = options.pop("name")
        return self.component(name)(*self._entry(name).fixed, *arguments, **options)


_IMAGE, _SPEECH = "zoo.models.backbones.image:Image", "zoo.models.backbones.wav2vec2:Wav2Vec2"
_MOBILE, _CED = "zoo.models.backbones.efficientat:EfficientAt", "zoo.models.backbones.ced:Ced"
_AUTO, _CONCAT = "zoo.models.backbones.several:Auto", "zoo.models.backbones.several:Concat"
_MFCC, _HANDCRAFTED = "zoo.models.backbones.classic:Mfcc", "zoo.models.backbones.classic:Handcrafted"

backbones = Registry(
    "backbone",
    {
        "auto": Entry(_AUTO, "The default: mn04, YAMNet or Whisper, or several, whichever does best"),
        "mn04": Entry(_MOBILE, "EfficientAT's smallest AudioSet MobileNet: the fastest, and a good start", (0.4,)),
        "mn05": Entry(_MOBILE, "EfficientAT's MobileNet at half width", (0.5,)),
        "mn10": Entry(_MOBILE, "EfficientAT's MobileNet at full width", (1.0,)),
        "mn20": Entry(_MOBILE, "EfficientAT's MobileNet at twice the width", (2.0,)),
        "mn40": Entry(_MOBILE, "EfficientAT's MobileNet at four times the width", (4.0,)),
        "ced_tiny": Entry(_CED, "CED, an AudioSet transformer, with a width of 192", ("tiny",)),
        "ced_mini": Entry(_CED, "CED with a width of 256", ("mini",)),
        "ced_small": Entry(_CED, "CED with a width of 384", ("small",)),
        "ced_base": Entry(_CED, "CED with a width of 768", ("base",)),
        "yamnet": Entry("zoo.models.backbones.yamnet:Yamnet", "Google's small AudioSet CNN"),
        "ast": Entry("zoo.models.backbones.ast:Ast", "Audio Spectrogram Transformer, from AudioSet or ImageNet"),
        "resnet18": Entry(_IMAGE, "ImageNet ResNet-18 on log-mel spectrograms", ("resnet18.a1_in1k",)),
        "resnet50": Entry(_IMAGE, "ImageNet ResNet-50 on log-mel spectrograms", ("resnet50.a1_in1k",)),
        "densenet201": Entry(_IMAGE, "ImageNet DenseNet-201 on log-mel spectrograms", ("densenet201.tv_in1k",)),
        "inception_v3": Entry(_IMAGE, "ImageNet Inception-v3 on log-mel spectrograms", ("inception_v3.tv_in1k",)),
        "whisper": Entry(
            "zoo.models.backbones.whisper:Whisper", "Whisper's encoder at the clip's real length: for speech"
        ),
        "wav2vec2": Entry(_SPEECH, "wav2vec 2.0 on the waveform: for speech", ("facebook/wav2vec2-base-960h",)),
        "mfcc": Entry(_MFCC, "Mel-frequency cepstral coefficients, as librosa computes them"),
        "handcrafted": Entry(_HANDCRAFTED, "MFCCs, mel bands and chroma, averaged over the clip"),
        "concat": Entry(_CONCAT, "Several frozen backbones under one head: of: [yamnet, whisper]"),
        "hf:<repo>": Entry(_SPEECH, "A relative of wav2vec 2.0 in transformers, such as HuBERT or WavLM"),
        "timm:<model>": Entry(_IMAGE, "Any image model of timm on log-mel spectrograms"),
    },
)
heads = Registry(
    "head",
    {
        "linear": Entry("zoo.models.linear:Linear", "One layer on several depths of the backbone, in closed form"),
        "ridge": Entry("zoo.models.linear:Ridge", "The same layer, by ridge regression alone"),
        "bilstm": Entry("zoo.models.heads.bilstm:BiLstm", "A bidirectional LSTM over the backbone's time steps"),
        "mlp": Entry("zoo.models.heads.mlp:Mlp", "Dense layers on the pooled features"),
        "lstm": Entry("zoo.models.heads.lstm:Lstm", "Three stacked LSTMs over the time steps"),
        "cnn": Entry("zoo.models.heads.cnn:Cnn", "One 5x5 convolution over the time steps, then a dense layer"),
        "deep_cnn": Entry("zoo.models.heads.cnn:DeepCnn", "Four 2x2 convolutions, then a global average"),
    },
)
frame_heads = Registry(
    "head",
    {
        "bilstm": Entry("zoo.models.heads.frames:FrameBiLstm", "The default: a bidirectional LSTM over the frames"),
        "cnn": Entry("zoo.models.heads.frames:FrameCnn", "Dilated convolutions over the frames"),
        "mlp": Entry("zoo.models.heads.frames:FrameMlp", "One hidden layer for each frame alone"),
        "linear": Entry("zoo.models.heads.frames:FrameLinear", "One layer for each frame alone"),
    },
    group="zoo.frame_heads",
)
augmentations = Registry(
    "augmentation",
    {
        "specaugment": Entry("zoo.augment.spectrogram:SpecAugment", "Masks bands of time and of frequency"),
        "random_erase": Entry("zoo.augment.spectrogram:RandomErase", "Masks one rectangle of the spectrogram"),
        "warp": Entry("zoo.augment.spectrogram:Warp", "Stretches and rotates the spectrogram"),
        "equaliser": Entry("zoo.augment.spectrogram:Equaliser", "A random gain and smooth frequency response"),
        "time_stretch": Entry("zoo.augment.waveform:TimeStretch", "Changes the speed and keeps the pitch"),
        "pitch_shift": Entry("zoo.augment.waveform:PitchShift", "Changes the pitch and keeps the speed"),
        "time_shift": Entry("zoo.augment.waveform:TimeShift", "Rotates the clip in time"),
        "gain": Entry("zoo.augment.waveform:Gain", "Changes the level"),
        "noise": Entry("zoo.augment.waveform:Noise", "Adds white or coloured noise at a signal-to-noise ratio"),
        "background": Entry("zoo.augment.background:Background", "Adds sounds from your own folder: path: noises/"),
        "reverb": Entry("zoo.augment.recording:Reverb", "Adds a room's reverberation"),
        "filter": Entry("zoo.augment.recording:Filter", "Another microphone: a narrower, uneven frequency response"),
        "robust": Entry(
            "zoo.augment.recording:Robust", "A preset for other places and devices: reverb, noise, filter, gain"
        ),
        "mixup": Entry("zoo.augment.mixup:Mixup", "Blends pairs of clips, and their labels"),
    },
)
datasets = Registry(
    "dataset",
    {
        "demo": Entry("zoo.data.datasets.demo:demo", "Synthetic urban-like sounds, made on the spot: 5 classes"),
        "esc10": Entry("zoo.data.datasets.esc:esc10", "ESC-10: 400 clips, 10 classes, 5 folds"),
        "esc50": Entry("zoo.data.datasets.esc:esc50", "ESC-50: 2,000 clips, 50 classes, 5 folds"),
        "urbansound8k": Entry(
            "zoo.data.datasets.urbansound8k:urbansound8k", "UrbanSound8K: 8,732 clips, 10 classes, 10 folds"
        ),
        "emodb": Entry(
            "zoo.data.datasets.emodb:emodb", "EMODB: 535 utterances, 7 emotions, each speaker left out in turn"
        ),
        "coughs": Entry(
            "zoo.data.datasets.coughs:coughs", "For detection: 395 recordings with 915 coughs, and a test part"
        ),
        "files": Entry("zoo.data.readers.files:files", "Your own folder or table: data: {path: ...}"),
        "concat": Entry("zoo.data.sources:concat", "Several sources as one: data: [a, b]"),
        "hub": Entry("zoo.data.datasets.hub:hub", "A Hugging Face dataset: data: {hub: owner/name}"),
    },
)
