"""ESC-10 as a careful user would script it: librosa, LiteRT window by window, logistic regression.

Usage: lean_script.py ESC10_FOLDER YAMNET_TFLITE
"""

import csv
import os
import sys
from pathlib import Path

import librosa
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

root, model = Path(sys.argv[1]), sys.argv[2]
rows = [row for row in csv.DictReader((root / "meta/esc50.csv").open()) if row["esc10"] == "True"]
# The embedding is not one of the file's outputs, so the interpreter must keep its inner tensors.
network = Interpreter(model, num_threads=os.cpu_count(), experimental_preserve_all_tensors=True)
network.allocate_tensors()
entry = network.get_input_details()[0]["index"]
embedding = next(t for t in network.get_tensor_details() if t["shape"].tolist() == [1, 1, 1, 1024])
scale, zero = embedding["quantization"]


def embed(wave):
    wave = np.pad(wave, (0, max(15600 - len(wave), (15600 - len(wave)) % 7680)))
    windows = []
    for start in range(0, len(wave) - 15599, 7680):
        network.set_tensor(entry, wave[start : start + 15600])
        network.invoke()
        windows.append((network.get_tensor(embedding["index"]).ravel().astype(np.float32) - zero) * scale)
    return np.mean(windows, axis=0)


x = np.array([embed(librosa.load(root / "audio" / row["filename"], sr=16000)[0]) for row in rows])
y = np.array([row["category"] for row in rows])
probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
predicted = cross_val_predict(probe, x, y, cv=PredefinedSplit([int(row["fold"]) for row in rows]))
print((predicted == y).mean())
