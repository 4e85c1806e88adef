import socket
import sys
import threading
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from enum import StrEnum
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zoo.cli.arguments import BROKER, CaFile, Channel, Hop, ModelName, PlainPassword, Revision, Threads, Trust, Window
from zoo.errors import ZooError

if TYPE_CHECKING:
    from zoo.edge.messages import Replay
    from zoo.edge.publisher import Publisher

PATIENCE_WHEN_STOPPED_S = 2


class Confirmer(StrEnum):
    collector = "collector"
    broker = "broker"


def _utc(start: str | None) -> float:
    try:
        moment = datetime.fromisoformat(start) if start else None
    except ValueError:
        moment = datetime.min
    if moment and not (moment.tzinfo and 1970 <= moment.year < 8000 and moment.timestamp() >= 0):
        raise ZooError(f"--start is a time with its zone, such as 2030-05-17T08:00:00Z, not '{start}'.")
    return moment.timestamp() if moment else time.time()


def _replay(source: str, utc: float, settings: Any) -> "Replay":
    """A pipe is known by its start alone."""
    from zoo.edge.messages import Replay
    from zoo.store.digest import digest, file_digest

    recording = digest(utc, Path(source).is_file() and file_digest(Path(source)))
    return Replay(recording=recording[:16], settings=digest(settings)[:16], time=datetime.now(UTC))


def _farewell(publisher: "Publisher", wait_s: float, stop: threading.Event, failed: bool) -> None:
    from zoo.progress import say

    brief = failed or stop.is_set()
    publisher.close(*(PATIENCE_WHEN_STOPPED_S, threading.Event()) if brief else (wait_s, stop))
    outbox = publisher.outbox
    if outbox.dropped:
        say(f"Warning: {outbox.dropped:,} events have been dropped from {outbox.path}, for want of room.")
    if outbox.waiting:
        why = (
            publisher.link.problem
            or publisher.refusal
            or "Is `zoo collect` running? Without one, pass --confirm broker."
        )
        say(f"Warning: {outbox.waiting:,} events are not confirmed, and wait in {outbox.path} for the next run. {why}")


def monitor(
    model_name: ModelName,
    source: Annotated[
        str | None, typer.Option("--input", help="A file, or - for WAV or raw PCM. The default is a microphone.")
    ] = None,
    microphone: Annotated[str | None, typer.Option(help="Its number, or a part of its name.")] = None,
    rate: Annotated[
        int | None,
        typer.Option(min=1000, max=768_000, help="Of raw 16-bit PCM on standard input. The default is 16000."),
    ] = None,
    channels: Annotated[int | None, typer.Option(min=1, max=64, help="Of that PCM. The default is 1.")] = None,
    start: Annotated[str | None, typer.Option(help="When --input began, in ISO 8601. The default is now.")] = None,
    window_s: Window = None,
    hop_s: Hop = None,
    on_s: Annotated[float | None, typer.Option(min=0.01, max=1e6, help="With --off-s: listen for this long...")] = None,
    off_s: Annotated[float | None, typer.Option(min=0, max=1e6, help="...then rest for this long.")] = None,
    min_confidence: Annotated[float, typer.Option(min=0, max=1, help="A less certain class counts as unknown.")] = 0,
    known_only: Annotated[bool, typer.Option("--known-only", help="Leave out 'nothing I know'.")] = False,
    calibration_db: Annotated[float | None, typer.Option(min=0, max=200, help="The dB SPL that gives 0 dBFS.")] = None,
    name: Annotated[str | None, typer.Option("--name", help="This device. The default is its host name.")] = None,
    place: Annotated[str, typer.Option(help="Where it stands.")] = "",
    csv: Annotated[Path | None, typer.Option(help="Also add each event to this file.")] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print no events.")] = False,
    mqtt: Annotated[str | None, typer.Option(metavar="URL", help=BROKER)] = None,
    confirm: Annotated[
        Confirmer, typer.Option(help="Whose word lets an event leave the outbox.")
    ] = Confirmer.collector,
    outbox: Annotated[Path | None, typer.Option(help="Where unconfirmed events wait.")] = None,
    outbox_limit: Annotated[int, typer.Option(min=1, help="Past this many, the oldest are dropped.")] = 1_000_000,
    wait_s: Annotated[float, typer.Option(min=0, help="At the input's end, how long to wait for a confirmation.")] = 30,
    accept_updates: Annotated[bool, typer.Option("--accept-updates", help="Run what `zoo deploy` sends.")] = False,
    ca_file: CaFile = None,
    plain_password: PlainPassword = False,
    threads: Threads = 1,
    channel: Channel = None,
    revision: Revision = None,
    trust_remote_code: Trust = False,
) -> None:
    """Listen, and report each sound with its time and level. No audio leaves this device."""
    from zoo.audio.pipe import RAW_CHANNELS, RAW_RATE
    from zoo.edge import capture
    from zoo.edge.log import CsvLog
    from zoo.edge.monitor import Monitor
    from zoo.edge.segmenters import segmenter_for
    from zoo.edge.stopping import until_signalled
    from zoo.inference.loading import load_model
    from zoo.progress import say

    device, publisher = name or socket.gethostname(), None
    if not all(len(text) <= 200 and text.isprintable() for text in (device, place)):
        raise ZooError("--name and --place are printable text of 200 characters at most.")
    if "" in (source, mqtt, name):
        raise ZooError("--input, --mqtt and --name cannot be empty. Is a shell variable unset?")
    if microphone if source else start:
        raise ZooError("--start goes with --input, and --microphone without it.")
    if (on_s is None) != (off_s is None):
        raise ZooError("--on-s and --off-s go together.")
    if not mqtt and (outbox or ca_file or accept_updates or confirm is Confirmer.broker or (quiet and not csv)):
        raise ZooError(
            "--outbox, --ca-file, --confirm and --accept-updates go with --mqtt, and --quiet with that or --csv."
        )
    model = load_model(model_name, "auto", trust_remote_code, revision=revision, threads=threads, channel=channel)
    windows: dict[str, Any] = {"window_s": window_s, "hop_s": hop_s, "min_confidence": min_confidence}
    listener = Monitor(segmenter_for(model, **windows), device, place, calibration_db)
    sinks: list[Any] = [CsvLog(csv)] if csv else []

    def missed(seconds: float) -> None:
        say(f"Warning: the monitor fell behind, and missed {seconds:.1f} s of audio. Try a longer --hop-s.")
        listener.missed_s += seconds

    def build(content: bytes, title: str, trial: bool) -> Any:
        from zoo.edge.trial import model_from, try_model

        if trial:
            try_model(content, threads, **windows)
        (other := model_from(content, threads)).name = title
        if not channel and other.channel != model.channel:
            raise ZooError("It was trained on another channel than this monitor listens to.")
        return segmenter_for(other, **windows)

    if not source:
        stretches = capture.Microphone(microphone, missed, model.channel).stretches()
    elif source == "-":
        stretches = capture.from_pipe(
            FileIO(sys.stdin.fileno(), closefd=False), _utc(start), rate, channels, model.channel
        )
    else:
        stretches = capture.from_file(model.source(source), _utc(start), rate, channels)
    with until_signalled() as stop, ExitStack() as ending:
        if mqtt:
            from zoo.edge.link import Link
            from zoo.edge.model_store import ModelStore
            from zoo.edge.outbox import Outbox, default_outbox
            from zoo.edge.publisher import Publisher
            from zoo.edge.updater import Updater

            waiting = ending.enter_context(closing(Outbox(outbox or default_outbox(device), device, outbox_limit)))
            link = Link(mqtt, waiting.client_id, ca_file, plain_password, lasting=False)
            models = waiting.path.with_name(f"{waiting.path.name}.models")
            updater = Updater(link, ModelStore(models), listener, build) if accept_updates else None
            sinks.insert(0, publisher := Publisher(link, waiting, listener, confirm is Confirmer.broker, updater))
            ending.push(lambda failure, *_: _farewell(publisher, wait_s, stop, bool(failure)))
        if source and start:
            pcm = rate or RAW_RATE, channels or RAW_CHANNELS
            settings = model.channel, windows, place, calibration_db, known_only, on_s, off_s, *pcm
            listener.replay = _replay(source, _utc(start), (listener.segmenter.model.title, settings))
        stretches = listener.watched(capture.until(stop, stretches))
        for event in listener.events(capture.duty_cycled(stretches, on_s, off_s) if on_s and off_s else stretches):
            if event.known or not known_only:
                for sink in sinks:
                    sink.put(event)
                if not quiet:
                    print(event.model_dump_json(ensure_ascii=True, exclude={"replay"}), flush=True)
        stopped = stop.is_set()
    raise typer.Exit(bool(publisher and publisher.outbox.waiting and not stopped))
