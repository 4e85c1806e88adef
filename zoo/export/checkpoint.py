"""An AST under a linear head, as a checkpoint that transformers loads with no help from the zoo."""

import shutil
import tempfile
from pathlib import Path

import torch

from zoo.errors import ZooError
from zoo.models.backbones.ast import EXTRAS, KaldiFrontEnd
from zoo.models.linear import Linear
from zoo.models.networks.ast import AstNetwork
from zoo.models.networks.transformers_net import quietly
from zoo.models.predictor import Predictor
from zoo.store.atomic import write_text
from zoo.store.card import card
from zoo.store.outputs import RECORDS, Inputs, Outputs


def _parts(classifier: Predictor) -> tuple[AstNetwork, KaldiFrontEnd, Linear]:
    front, head, config = classifier.extractors[0].front, classifier.head, classifier.config
    if config.backbone["name"] != "ast" or not isinstance(front, KaldiFrontEnd):
        reason = f"its backbone is {config.backbone['name']}"
    elif config.task == "detect":
        reason = "it is a detector"
    elif not isinstance(head, Linear):
        reason = f"its head is {config.head['name']}"
    elif not head.spans:
        reason = "its head pools several depths. Train it with head.depths=last"
    elif config.cleanup:
        reason = "it cleans up its audio, which a pipeline would not"
    else:
        return classifier.networks[0], front, head
    raise ZooError(f"A transformers checkpoint holds an ast with a linear head on its last layer alone, and {reason}.")


def write_checkpoint(classifier: Predictor, out: Path, inputs: Inputs = ()) -> None:
    """The window and stride become the network's own. The standardising and the temperature go into its last layer."""
    from transformers import ASTConfig, ASTFeatureExtractor, ASTForAudioClassification

    (backbone, front, head), labels = _parts(classifier), classifier.config.labels
    outputs = Outputs()
    if out.is_file() or any(outputs.obstacle(file, inputs) for file in out.glob("*") if file.name != RECORDS):
        raise ZooError(f"{out} already exists, and holds something else. Give a new or empty folder.")
    sizes = {key: value for key, value in backbone.blueprint["config"].items() if key not in EXTRAS}
    bins = front.bins
    sizes |= {"max_length": front.frames, "num_mel_bins": bins}
    sizes |= dict(zip(("frequency_stride", "time_stride"), backbone.strides, strict=True))
    sizes |= {"id2label": dict(enumerate(labels)), "label2id": {label: i for i, label in enumerate(labels)}}
    sizes["problem_type"] = f"{'multi' if classifier.config.multi_label else 'single'}_label_classification"
    model = ASTForAudioClassification(ASTConfig(**sizes))
    columns = model.base_model.embeddings.get_shape(model.config)[1]
    weights = backbone.net.state_dict() | {"embeddings.position_embeddings": backbone.positions(columns)}
    model.base_model.load_state_dict(weights)
    with torch.no_grad():
        gains, temperature = head.weight / head.scale, classifier.config.temperature
        model.classifier.dense.weight.copy_(torch.from_numpy(gains / temperature))
        model.classifier.dense.bias.copy_(torch.from_numpy((head.bias - gains @ head.mean) / temperature))
    extractor = ASTFeatureExtractor(num_mel_bins=bins, max_length=front.frames, mean=front.mean, std=front.std)
    with tempfile.TemporaryDirectory() as folder, quietly():
        model.save_pretrained(folder)
        extractor.save_pretrained(folder)
        write_text(Path(folder, "README.md"), card(classifier.config.model_dump(), library="transformers"))
        for file in Path(folder).iterdir():
            with outputs.writing(out / file.name, inputs) as draft:
                shutil.move(file, draft)
