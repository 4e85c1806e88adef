import uuid
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli.arguments import BROKER, CaFile, PlainPassword
from zoo.errors import ZooError


def _checked(file: Path) -> tuple[bytes, str]:
    from zoo.edge.deployments import MAX_MODEL_BYTES
    from zoo.edge.trial import model_from, try_model

    if not file.is_file() or file.stat().st_size > MAX_MODEL_BYTES:
        raise ZooError(f"{file} is not an .onnx file of up to {MAX_MODEL_BYTES // 10**6} MB. `zoo export` makes one.")
    try:
        try_model(content := file.read_bytes())
    except ZooError as error:
        raise ZooError(f"{file} was not sent. {error}") from None
    (model := model_from(content, 1)).name = file.name
    return content, model.title


def deploy(
    mqtt: Annotated[str, typer.Option(metavar="URL", help=BROKER)],
    file: Annotated[Path | None, typer.Argument(help="An .onnx file from `zoo export`.")] = None,
    device: Annotated[str | None, typer.Option(help="One monitor's name. The default is all.")] = None,
    rollback: Annotated[bool, typer.Option("--rollback", help="Undo the latest deployment.")] = False,
    wait_s: Annotated[float, typer.Option(min=0, help="How long to wait for the answers of those online.")] = 60,
    ca_file: CaFile = None,
    plain_password: PlainPassword = False,
) -> None:
    """Send a model to monitors that run with --accept-updates."""
    from zoo.edge.deployer import Deployer
    from zoo.edge.link import Link
    from zoo.progress import printable, say

    if rollback == bool(file):
        raise ZooError("Give a model's file, or --rollback.")
    if device == "":
        raise ZooError("--device cannot be empty. Is a shell variable unset?")
    link = Link(mqtt, f"zoo-deploy-{uuid.uuid4().hex[:12]}", ca_file, plain_password, lasting=False)
    model, deployer = _checked(file) if file else None, Deployer(link, device)
    if model:
        deployer.send(*model)
    say(f"Sent {model[1]}." if model else f"Withdrew {deployer.roll_back()}.")
    outcomes = deployer.outcomes(wait_s)
    link.client.disconnect()
    for name, (_, outcome) in outcomes.items():
        print(printable(f"{name} {outcome.rstrip('.')}."))
    if not outcomes:
        say("No monitor has been seen yet. Each gets this when it connects.")
    raise typer.Exit(any(done is False for done, _ in outcomes.values()))
