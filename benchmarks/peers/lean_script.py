"""Cross-validation as a careful user would script it: librosa, LiteRT window by window, and logistic regression.

The embeddings are kept in CACHE for the next time. Prints the accuracy.

Usage: lean_script.py TABLE YAMNET_TFLITE CACHE
"""

import csv
import runpy
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits


def embeddings(paths, tflite):
    import librosa

    model = runpy.run_path(Path(__file__).with_name("litert.py"))["Model"](tflite, embeds=True)
    return np.array(
        [np.mean(list(model.windows(librosa.load(path, sr=16000)[0])), axis=0) for path in paths], "float32"
    )


def main(table, tflite, cache):
    rows, cache = list(csv.DictReader(Path(table).read_text().splitlines())), Path(f"{cache}.npy")
    if not cache.exists():
        np.save(cache, embeddings([Path(table).parent / row["path"] for row in rows], tflite))
    y, folds = np.array([row["label"] for row in rows]), PredefinedSplit([int(row["fold"]) for row in rows])
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    with threadpool_limits(1):  # Two threads take three times as long.
        print((cross_val_predict(probe, np.load(cache), y, cv=folds) == y).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
