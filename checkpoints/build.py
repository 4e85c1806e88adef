"""Makes a catalogue entry from a finished combination with a frozen backbone.

Only the head is kept. The backbone is named, with its response to a fixed sound, which loading verifies.

Usage: python checkpoints/build.py NAME RUN_FOLDER/COMBINATION [CAVEAT FOR THE CARD ...]
"""

import sys
from pathlib import Path

from zoo.config.recipe_files import parse
from zoo.models.loading import load_predictor
from zoo.store.saved import read_config, read_weights, write_model

MAX_BYTES = 2_000_000


def build(name, combination, caveats):
    recipe = parse((combination / "recipe.yaml").read_text(), "recipe.yaml")
    config, weights = read_config(combination / "model"), read_weights(combination / "model/model.safetensors")
    head = {key: value for key, value in weights.items() if not key.startswith("backbone.")}
    sizes = [sum(value.nbytes for value in part.values()) for part in (head, weights)]
    if recipe["train"]["unfreeze"] != "none" or sizes[0] > MAX_BYTES:
        sys.exit("The catalogue takes heads of under 2 MB on an unchanged backbone.")
    config.backbone, config.backbone_response = (
        recipe["backbone"],
        [value for one in load_predictor(combination / "model").extractors for value in one.response()],
    )
    config.about |= {"name": name, "backbone_mb": round((sizes[1] - sizes[0]) / 1e6, 1)}
    config.about["warnings"] += caveats
    (folder := Path(__file__).parent / name).joinpath("README.md").unlink(missing_ok=True)
    write_model(folder, config, head)


if __name__ == "__main__":
    build(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
