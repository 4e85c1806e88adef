"""ESC-10 by the method of TensorFlow's transfer-learning tutorial: librosa, YAMNet as a SavedModel, and a Keras head of
512 units trained on each window for 20 epochs.

Usage: tensorflow_route.py TABLE SAVED_MODEL
"""

import csv
import sys
from pathlib import Path

import librosa
import numpy as np
import tensorflow as tf

table, yamnet = Path(sys.argv[1]), tf.saved_model.load(sys.argv[2])
rows = list(csv.DictReader(table.open()))
clips = [yamnet(librosa.load(row["path"], sr=16000)[0]).numpy() for row in rows]
x, clip_of = np.concatenate(clips), np.repeat(np.arange(len(clips)), [len(clip) for clip in clips])
labels = np.unique([row["label"] for row in rows], return_inverse=True)[1]
folds, right = np.array([row["fold"] for row in rows]), 0
for fold in np.unique(folds):
    train = folds[clip_of] != fold
    head = tf.keras.Sequential([tf.keras.layers.Dense(512, activation="relu"), tf.keras.layers.Dense(10)])
    head.compile("adam", tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    head.fit(x[train], labels[clip_of][train], batch_size=32, epochs=20, verbose=0)
    logits = head(x).numpy()
    right += sum(
        logits[clip_of == clip].mean(axis=0).argmax() == labels[clip] for clip in np.flatnonzero(folds == fold)
    )
print(right / len(rows))
