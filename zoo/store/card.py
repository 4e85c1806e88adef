"""A model's README: what it is, how it was tested, and how to use it."""

import re
from collections.abc import Mapping
from typing import Any


def _text(value: Any) -> str:
    """Users' words, which Markdown must not take for markup."""
    return re.sub(r"([\\`*_\[\]<>|#&!~$])", r"\\\1", " ".join(str(value).split()))


def card(config: Mapping[str, Any]) -> str:
    about = config["about"]
    parts = (part["name"] for part in config["backbone"].get("of", [config["backbone"]]))
    network = f"{' and '.join(parts)} + {config['head']['name']}"
    facts = {
        "Network": network,
        "Classes": ", ".join(config["labels"]),
        "Task": "several labels a clip" if config["multi_label"] else "one label a clip",
        "Input": f"audio of any length and rate, heard at {config['sample_rate']:,} Hz",
        "Data": about.get("data"),
        "Protocol": about.get("protocol"),
        "These weights": about.get("fitted_on"),
        "Licence of the data": about.get("data_licence"),
        "Licence of the pretrained backbone": about.get("backbone_licence"),
    }
    lines = [f"# {_text(about.get('name', network))}", ""]
    lines += [f"> **Warning:** {_text(warning)}\n" for warning in about.get("warnings", [])]
    lines += [f"- **{name}:** {_text(value)}" for name, value in facts.items() if value]
    if metrics := about.get("metrics"):
        lines += ["", "| On held-out clips | Score | 95% interval |", "|---|---|---|"]
        for name, value in metrics.items():
            if value is not None:
                interval = " to ".join(f"{end:.3f}" for end in about["intervals"].get(name, ()))
                lines.append(f"| {_text(name)} | {value:.3f} | {interval} |")
    source = about.get("name", "path/to/this/folder")
    usage = f"from zoo import load_model\n\nprediction = load_model({source!r}).predict('clip.wav')"
    return "\n".join([*lines, "", "```python", usage, "print(prediction.label, prediction.scores)", "```", ""])
