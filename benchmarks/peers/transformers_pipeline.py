"""transformers' audio-classification pipeline at its default length. Prints the seconds for a folder, after loading.

The weights are random, which changes nothing of the speed.

Usage: transformers_pipeline.py AST|Whisper FOLDER
"""

import sys
import time
from pathlib import Path

import soundfile
import transformers

if sys.argv[1] == "AST":
    model, extractor = (
        transformers.ASTForAudioClassification(transformers.ASTConfig()),
        transformers.ASTFeatureExtractor(),
    )
else:
    base = transformers.WhisperConfig(d_model=512, encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048)
    model, extractor = transformers.WhisperForAudioClassification(base), transformers.WhisperFeatureExtractor()
classify = transformers.pipeline("audio-classification", model.eval(), feature_extractor=extractor)
waves = [soundfile.read(path, dtype="float32")[0] for path in sorted(Path(sys.argv[2]).glob("*.wav"))]
classify(waves[0])
started = time.perf_counter()
classify(waves)
print(time.perf_counter() - started)
