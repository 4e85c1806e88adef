"""Google's YAMNet file in LiteRT, on each window of a 16 kHz recording. Prints each one's top class.

Usage: litert_timeline.py YAMNET_TFLITE RECORDING THREADS
"""

import sys

import soundfile
from ai_edge_litert.interpreter import Interpreter

network = Interpreter(sys.argv[1], num_threads=int(sys.argv[3]))
network.allocate_tensors()
entry, scores = network.get_input_details()[0]["index"], network.get_output_details()[0]["index"]
wave, top = soundfile.read(sys.argv[2], dtype="float32")[0], []
for start in range(0, len(wave) - 15599, 7680):
    network.set_tensor(entry, wave[start : start + 15600])
    network.invoke()
    top.append(int(network.get_tensor(scores).argmax()))
print(top)
