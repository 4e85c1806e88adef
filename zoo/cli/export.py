from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli.arguments import ModelName, Revision, Trust
from zoo.errors import ZooError

if TYPE_CHECKING:
    from zoo.audio.sources import Segment


def _clips(data: str, channel: int | None) -> list["Segment"]:
    from zoo.audio.listing import audio_files
    from zoo.audio.sources import Segment
    from zoo.registry import datasets

    if Path(data).is_dir():
        return [Segment(path, channel=channel) for path in audio_files(Path(data))]
    dataset = datasets.create({"name": "files", "path": data} if Path(data).exists() else {"name": data})
    return [replace(dataset.segment(clip), channel=channel) for clip in dataset.clips]


def export(
    name: ModelName,
    out: Annotated[Path, typer.Option(help="The .onnx file to write, or with --transformers a new folder.")],
    int8: Annotated[bool, typer.Option("--int8", help="Smaller and faster, calibrated on --data.")] = False,
    data: Annotated[str | None, typer.Option(help="Real clips for --int8: a folder, a table or a dataset.")] = None,
    transformers: Annotated[bool, typer.Option("--transformers", help="A checkpoint of transformers.")] = False,
    revision: Revision = None,
    trust_remote_code: Trust = False,
) -> None:
    """Write a model as one ONNX file, checked against the original."""
    from zoo.inference.loading import locate, predictor_at
    from zoo.store.outputs import Outputs, model_key

    if int8 != bool(data) or (int8 and transformers):
        raise ZooError("--int8 and --data, which names real clips to calibrate on, go together and with ONNX alone.")
    if transformers == (out.suffix.lower() == ".onnx"):
        raise ZooError(f"--out must name {'a folder' if transformers else 'an .onnx file'}, not {out}.")
    located = locate(name, revision)
    if isinstance(located, Path) and located.is_file():
        raise ZooError(f"{name} is already an export. Give the model that it came from.")
    outputs, inputs = Outputs(), [model_key(located if isinstance(located, Path) else None, name)]
    if not transformers:
        outputs.check(out, inputs)
    from zoo.export.checkpoint import write_checkpoint
    from zoo.export.write import write_onnx

    predictor = predictor_at(located, trust_remote_code)
    if transformers:
        write_checkpoint(predictor, out, inputs)
        print(f"Wrote {out}. A pipeline takes the first {predictor.config.window_s[0]:g} s of a clip, and no more.")
        return
    with outputs.writing(out, inputs) as draft:
        written = write_onnx(predictor, draft, _clips(data, predictor.config.channel) if data else None)
    print(f"Wrote {out}, {out.stat().st_size / 1e6:.1f} MB. In float32 it is within {written.difference:.0e} of torch.")
    if change := written.int8:
        known = "  {1:.1%} known, against {0:.1%}\n".format(*change.known) if change.known else ""
        print(
            f"int8 against float32, on {change.clips} clips that did not calibrate it:\n"
            f"  the same {'labels' if change.known else 'events'} for {change.agreement:.1%}\n"
            f"{known}"
            f"  a clip's largest change in a probability is {change.mean_change:.3f} on average\n"
            f"  {out.stat().st_size / written.float_bytes:.0%} of the size, and {change.speedup:.1f} times the speed"
        )
    if written.outside:
        steps = " and ".join(written.outside)
        print(f"The graph does not hold {steps}. `zoo predict` and `load_model` add that; ONNX Runtime alone does not.")
