import csv

import numpy as np
import pytest
import torch
from sounds import RATE, tone

from zoo import load_model
from zoo.errors import ZooError
from zoo.models.backbones import yamnet_weights as sources
from zoo.models.spec import describe


@pytest.mark.parametrize("sound", ["silence", "noise", "sine"])
def test_agrees_with_litert(yamnet_weights, reference, sound):
    expected, model = np.load(reference("yamnet_litert.npz")), load_model("yamnet")
    wave, embedding = expected[f"{sound}_wave"], expected[f"{sound}_embedding"]
    logmel = model.backend.predictor.extractors[0].front(wave)[0, 0].T
    np.testing.assert_allclose(logmel, expected[f"{sound}_logmel"], atol=0.01)
    ours = model.embed(wave, RATE)
    assert ours @ embedding / np.linalg.norm(ours) / np.linalg.norm(embedding) >= 0.998
    scores = model.predict(wave, RATE).scores
    np.testing.assert_allclose([scores[label] for label in model.labels], expected[f"{sound}_scores"], atol=0.05)


def test_tags_with_audiosets_classes(yamnet_weights, reference):
    model = load_model("yamnet")
    with reference("yamnet_class_map.csv").open() as file:
        assert model.labels == [row["display_name"] for row in csv.DictReader(file)]
    timeline = model.timeline(np.concatenate([np.zeros(2 * RATE, "float32"), tone(seconds=2)]), RATE)
    assert (timeline[0].label, timeline[1].start_s, timeline[-1].end_s) == ("Silence", 0.48, 4)
    assert timeline[-1].label != "Silence"


def test_a_wrong_file_is_not_taken_for_the_weights(tmp_path, monkeypatch):
    (tmp_path / "yamnet.tflite").write_bytes(b"something else entirely")
    monkeypatch.setenv("ZOO_WEIGHTS_DIR", str(tmp_path))
    for weights, cause in (("audioset", "checksum"), ("./yamnet.tflite", "not YAMNet"), ("./absent", "no weights")):
        with pytest.raises(ZooError, match=cause):
            sources.read(sources.locate(weights))


def test_a_saved_model_gives_tensorflows_numbers(tmp_path):
    tf = pytest.importorskip("tensorflow", reason="the tfhub extra is not installed")
    from zoo.models.networks.yamnet import PAIRS

    rng, network = np.random.default_rng(0), tf.train.Checkpoint()
    image = rng.normal(size=(2, 96, 64, 1)).astype("float32")

    def layer(index, **arrays):
        variables = {name: tf.Variable(array.astype("float32")) for name, array in arrays.items()}
        setattr(network, f"layer_with_weights-{index}", tf.train.Checkpoint(**variables))
        return variables.values()

    x = tf.constant(image)
    steps = [(3, 32, 2)] + [step for channels, stride in PAIRS for step in ((3, 1, stride), (1, channels, 1))]
    for index, (side, channels, stride) in enumerate(steps):
        shape = (side, side, x.shape[3], channels)
        values = rng.normal(0, (2 / side**2 / (1 if index % 2 else x.shape[3])) ** 0.5, shape)
        [kernel] = layer(2 * index, **{"depthwise_kernel" if index % 2 else "kernel": values})
        x = (tf.nn.depthwise_conv2d if index % 2 else tf.nn.conv2d)(x, kernel, [1, stride, stride, 1], "SAME")
        beta, mean, variance = rng.uniform([[0], [0], [0.5]], [[0.3], [0.3], [1.5]], (3, x.shape[3]))
        beta, mean, variance = layer(2 * index + 1, beta=beta, moving_mean=mean, moving_variance=variance)
        x = tf.nn.relu(tf.nn.batch_normalization(x, mean, variance, beta, None, 1e-4))
    layer(54, kernel=rng.normal(size=(1024, 521)), bias=np.zeros(521))
    tf.saved_model.save(tf.train.Checkpoint(_yamnet=network), str(tmp_path / "hub"))

    backbone = network({"name": "yamnet", "weights": str(tmp_path / "hub")})
    _, depths = backbone(torch.tensor(image).permute(0, 3, 2, 1))
    np.testing.assert_allclose(depths[-1][:, 0], x.numpy().mean(axis=(1, 2)), rtol=1e-3, atol=1e-3)
    assert describe({"name": "yamnet", "weights": str(tmp_path / "hub")}).blueprint({})["activation"] == "relu"
