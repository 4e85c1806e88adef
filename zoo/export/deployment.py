"""What a trained model costs on a small device, measured on its export."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from zoo.audio.sources import Source
from zoo.errors import ZooError
from zoo.export.exporters import exporter_for
from zoo.export.write import SAMPLE_CLIPS, excerpts, write_onnx
from zoo.inference.onnx_backend import OnnxBackend
from zoo.inference.predictor_backend import PredictorBackend
from zoo.models.loading import load_predictor
from zoo.store.atomic import write_arrays


def deployment_cost(model: Path, out: Path, clips: Sequence[Source], int8: bool) -> dict[str, Any]:
    """Exports `model` to `out`. Latency and memory come from a process of their own, which holds no torch."""
    predictor = load_predictor(model, trust_remote_code=True).in_torch()  # This run has just trained it.
    write_onnx(predictor, out, clips if int8 else None)
    # The odd ones set none of int8's ranges.
    sample = list(islice(excerpts(clips, predictor.config.sample_rate), 1, SAMPLE_CLIPS, 2))
    comparison = exporter_for(predictor).compare(PredictorBackend(predictor), OnnxBackend(out), sample)
    with tempfile.TemporaryDirectory() as folder:
        write_arrays(waves := Path(folder, "waves.npz"), {str(i): clip.wave for i, clip in enumerate(sample)})
        done = subprocess.run([sys.executable, "-m", "zoo.export.latency", out, waves], capture_output=True, text=True)
    if done.returncode:
        raise ZooError(f"The exported model could not be timed: {done.stderr.strip()[-500:]}")
    return {
        "precision": "int8" if int8 else "float32",
        "parameters": sum(
            p.numel() for part in (*predictor.networks, predictor.head.in_torch()) for p in part.parameters()
        ),
        "file_mb": out.stat().st_size / 1e6,
        **json.loads(done.stdout),
        "agreement": comparison.agreement,
        "clips": comparison.clips,
    }
