"""A model's README: what it is, how it was tested, and how to use it."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

# A model is under its data's licence. These are the Hub's names for those of the built-in datasets.
LICENCES = {"CC BY 3.0": "cc-by-3.0", "CC BY-NC 3.0": "cc-by-nc-3.0", "CC BY 4.0": "cc-by-4.0", "CC0": "cc0-1.0"}
USAGE = {
    "sound-zoo": """from zoo import load_model

prediction = load_model({!r}).predict('clip.wav')
print(prediction.label, prediction.scores)""",
    "detect": """from zoo import load_model

for event in load_model({!r}).detect('recording.wav'):
    print(event.start_s, event.end_s, event.label, event.score)""",
    "transformers": """from transformers import pipeline

print(pipeline('audio-classification', {!r})('clip.wav'))""",
}


class TrainingData(NamedTuple):
    """The plain name of a model's dataset, and whether the model learnt from every clip of it."""

    dataset: str
    fitted_on_all: bool


def training_data(about: Mapping[str, Any]) -> TrainingData:
    """From a model's `about`. Older models lack both fields, and have them only within the texts for their card."""
    dataset = about.get("dataset", str(about.get("data")).partition(" (")[0])
    fitted_on_all = about.get("fitted_on_all", "fitted on all" in str(about.get("fitted_on")))
    return TrainingData(dataset, fitted_on_all)


def _text(value: Any) -> str:
    """Users' words, which Markdown must not take for markup."""
    return re.sub(r"([\\`*_\[\]<>|#&!~$])", r"\\\1", " ".join(str(value).split()))


def _front_matter(about: Mapping[str, Any], name: str, library: str) -> list[str]:
    """What the Hub indexes. JSON's values are valid YAML, and keep users' text a string."""
    metadata: dict[str, Any] = {"library_name": library, "pipeline_tag": "audio-classification", "tags": ["sound-zoo"]}
    if bases := about.get("base_models"):
        metadata["base_model"] = bases
    if scores := {key: value for key, value in about.get("metrics", {}).items() if value is not None}:
        plain_name = re.sub(r"[^A-Za-z0-9_.-]+", "-", training_data(about).dataset).strip("-.")
        dataset = about.get("hub_dataset") or plain_name or "custom"
        protocol = f"{about['protocol']}, which leaks" if about.get("leak") else about["protocol"]
        result = {
            "task": {"type": "audio-classification"},
            "dataset": {"name": f"{about['data']}, {protocol}", "type": dataset},
            "metrics": [{"type": key, "value": round(value, 4)} for key, value in scores.items()],
        }
        metadata |= {
            "datasets": [dataset],
            "metrics": list(scores),
            "model-index": [{"name": name, "results": [result]}],
        }
    for words, identifier in LICENCES.items():
        if (about.get("data_licence") or "").startswith(words):
            metadata["license"] = identifier
    return ["---", *(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in metadata.items()), "---", ""]


def _training_audio(limits: Mapping[str, Any] | None) -> str | None:
    if not limits:
        return None
    levels = f"{limits['min_peak_db']:.0f} to {limits['max_peak_db']:.0f} dBFS"
    return f"peaks of {levels}, and sound up to {limits['bandwidth_hz']:,.0f} Hz"


def card(config: Mapping[str, Any], source: str | None = None, library: str = "sound-zoo") -> str:
    """`source` is the name that loads the model, and `library` what loads it."""
    about = config["about"]
    parts = (part["name"] for part in config["backbone"].get("of", [config["backbone"]]))
    network = f"{' and '.join(parts)} + {config['head']['name']}"
    detects = "postprocessing" in config
    task = "several labels a clip" if config["multi_label"] else "one label a clip"
    facts = {
        "Network": network,
        "Classes": ", ".join(config["labels"]),
        "Task": "finding events in recordings" if detects else task,
        "Input": f"audio of any length and rate, resampled to {config['sample_rate']:,} Hz",
        "Training audio": _training_audio(config.get("training_range")),
        "Data": about.get("data"),
        "Protocol": about.get("protocol"),
        "Always naming the commonest class": about.get("baseline") and f"{about['ranked_by']} {about['baseline']:.3f}",
        "These weights": about.get("fitted_on"),
        "Licence of the data": about.get("data_licence"),
        "Licence of the pretrained backbone": about.get("backbone_licence"),
    }
    title = source or about.get("name", network)
    lines = [*_front_matter(about, title, library), f"# {_text(title)}", ""]
    lines += [f"> **Warning:** {_text(warning)}\n" for warning in about.get("warnings", [])]
    lines += [f"- **{name}:** {_text(value)}" for name, value in facts.items() if value]
    if metrics := about.get("metrics"):
        lines += ["", "| On held-out clips | Score | 95% interval |", "|---|---|---|"]
        for name, value in metrics.items():
            if value is not None:
                interval = " to ".join(f"{end:.3f}" for end in about["intervals"].get(name, ()))
                lines.append(f"| {_text(name)} | {value:.3f} | {interval} |")
    usage = USAGE["detect" if detects else library].format(source or about.get("name", "path/to/this/folder"))
    return "\n".join([*lines, "", "```python", usage, "```", ""])
