"""Google's YAMNet file in LiteRT, window by window, on a folder of WAV files read with soundfile and soxr.

Usage: litert.py YAMNET_TFLITE predict|embed|timeline FOLDER [THREADS]
"""

import os
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from ai_edge_litert.interpreter import Interpreter


class Model:
    def __init__(self, file, threads=None, embeds=False):
        # The embedding is not one of the file's outputs, so for it the interpreter must keep its inner tensors.
        self.network = Interpreter(
            file, num_threads=int(threads or os.cpu_count()), experimental_preserve_all_tensors=embeds
        )
        self.network.allocate_tensors()
        self.entry, self.result = self.network.get_input_details()[0], self.network.get_output_details()[0]
        if embeds:
            self.result = next(t for t in self.network.get_tensor_details() if t["shape"].tolist() == [1, 1, 1, 1024])

    def windows(self, wave):
        wave = np.pad(wave, (0, max(15600 - len(wave), (15600 - len(wave)) % 7680)))
        for start in range(0, len(wave) - 15599, 7680):
            self.network.set_tensor(self.entry["index"], wave[start : start + 15600])
            self.network.invoke()
            yield self.network.get_tensor(self.result["index"]).ravel()

    def predict(self, paths):
        return [np.mean(list(self.windows(read(path))), axis=0) for path in paths]


def read(path):
    frames, rate = soundfile.read(path, dtype="float32", always_2d=True)
    wave = sum(frames.T) / frames.shape[1]
    return wave if rate == 16000 else soxr.resample(wave, rate, 16000)


def main(file, task, folder, threads=None):
    model, paths = Model(file, threads, task == "embed"), sorted(Path(folder).glob("*.wav"))
    results = model.windows(read(paths[0])) if task == "timeline" else model.predict(paths)
    print([int(result.argmax()) for result in results])


if __name__ == "__main__":
    main(*sys.argv[1:])
