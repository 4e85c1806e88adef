"""The least that labels one file with an exported model.

Usage: bare_onnx.py MODEL_ONNX CLIP
"""

import json
import sys

import onnxruntime
import soundfile

session = onnxruntime.InferenceSession(sys.argv[1])
scores = session.run(["probabilities"], {"waveform": soundfile.read(sys.argv[2], dtype="float32")[0][None]})[0]
print(json.loads(session.get_modelmeta().custom_metadata_map["labels"])[scores.argmax()])
