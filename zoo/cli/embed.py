from pathlib import Path
from typing import Annotated

import typer

from zoo.cli.arguments import Audio, Channel, Device, ModelName, Revision, Threads, Trust


def embed(
    name: ModelName,
    audio: Audio,
    out: Annotated[Path, typer.Option(help="A .npz file for the arrays `paths` and `embeddings`.")],
    device: Device = "auto",
    threads: Threads = None,
    channel: Channel = None,
    revision: Revision = None,
    trust_remote_code: Trust = False,
) -> None:
    """Write one vector for each audio file."""
    import numpy as np

    from zoo.audio.listing import expanded
    from zoo.errors import AudioError, ZooError
    from zoo.inference.loading import load_model
    from zoo.progress import progress, say, warn
    from zoo.store.atomic import write_arrays
    from zoo.store.outputs import Outputs, audio_key, model_key

    if out.suffix.lower() != ".npz":
        raise ZooError(f"--out must name a .npz file, not {out}.")
    paths, done, vectors = expanded(audio, warn), [], []
    model = load_model(name, device, trust_remote_code, revision=revision, threads=threads, channel=channel)
    outputs, key = Outputs(), model_key(model.origin, model.name)
    inputs = {path: audio_key(model.source(path), key) for path in paths}
    outputs.check(out, inputs.values())
    results = model.embed_each(map(model.source, paths))
    with progress("Embedding", len(paths)) as advance:
        for path, result in zip(paths, results, strict=True):
            if isinstance(result, AudioError):
                say(f"Error: {result}")
            else:
                done.append(path)
                vectors.append(result)
            advance(1)
    if done:
        with outputs.writing(out, [inputs[path] for path in done]) as draft:
            write_arrays(draft, {"paths": np.array(done), "embeddings": np.stack(vectors)})
        say(f"Wrote {len(done):,} embeddings of width {len(vectors[0])} to {out}.")
    raise typer.Exit(len(done) < len(paths))
