import io

import datasets
import pyarrow as pa
import soundfile
from sounds import RATE, noisy

from zoo import run
from zoo.data.datasets.hub import hub

NAMES = ["no", "007"]


def dataset(count, first=0):
    cells = []
    for index in range(first, first + count):
        content = io.BytesIO()
        soundfile.write(content, noisy(400 + 2000 * (index % 2), 0.3, index), RATE, format="FLAC")
        cells.append({"bytes": content.getvalue(), "path": f"{index}.flac"})
    features = datasets.Features({"sound": datasets.Audio(), "label": datasets.ClassLabel(names=NAMES)})
    table = pa.table({"sound": cells, "label": [index % 2 for index in range(count)]})
    return datasets.Dataset(table, info=datasets.DatasetInfo(features=features))


def test_local_parquet_keeps_its_splits_and_class_names(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    dataset(12).to_parquet(tmp_path / "set/train.parquet")
    dataset(4, 12).to_parquet(tmp_path / "set/test.parquet")
    assert [(c.split, *c.labels) for c in hub(hub="set").clips[-2:]] == [("test", "no"), ("test", "007")]
    [result] = run({"data": {"hub": "./set"}, "backbone": "tiny"})
    assert (result["protocol"], result["clips"], result["metrics"]["accuracy"]) == (
        "the data's own split, inferred groups",
        4,
        1,
    )


def test_a_dataset_object(tmp_path):
    dataset(12).to_parquet("set.parquet")
    loaded = datasets.Dataset.from_parquet("set.parquet", cache_dir=str(tmp_path / "hf")).select(range(10))
    [result] = run({"data": loaded, "backbone": "tiny"})
    assert (result["protocol"], result["clips"], result["metrics"]["accuracy"]) == ("5-fold, inferred groups", 10, 1)
