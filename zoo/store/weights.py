"""Finding pretrained weights: a local path, ZOO_WEIGHTS_DIR, the Hub's cache, then the Hub."""

from contextlib import nullcontext, suppress
from pathlib import Path

from zoo.errors import ZooError
from zoo.progress import is_silenced
from zoo.store.places import provided


def local_weights(reference: str) -> Path | None:
    """The file or folder that `reference` names, directly or in ZOO_WEIGHTS_DIR."""
    if (path := Path(reference).expanduser()).exists():
        return path
    if reference.startswith((".", "~")) or path.is_absolute():
        raise ZooError(f"There are no weights at {reference}.")
    return provided("ZOO_WEIGHTS_DIR", reference)


def hub_id(reference: str) -> str | None:
    """`reference`, if it names a repository and not a place on this machine."""
    return reference if reference.count("/") == 1 and not Path(reference).expanduser().exists() else None


def weights_folder(reference: str, *optional: str, older_format: bool = False) -> Path:
    """A folder with `config.json`, `model.safetensors`, and those of the `optional` files that exist.

    With `older_format` the weights may be a `pytorch_model.bin`, of which torch reads tensors and nothing else.
    """
    if path := local_weights(reference):
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils import disable_progress_bars

    def fetch(name: str, revision: str | None = None) -> Path:
        # A cached copy is used as it is: no wait for the network, and the weights do not change between runs.
        cached = try_to_load_from_cache(reference, name, revision=revision)
        if cached is not None and not isinstance(cached, str):
            raise FileNotFoundError(f"it has no {name}")
        with disable_progress_bars() if is_silenced() else nullcontext():
            return Path(cached or hf_hub_download(reference, name, revision=revision))

    absent = RemoteEntryNotFoundError, FileNotFoundError
    try:
        folder = fetch("config.json").parent
        for name in optional:
            with suppress(*absent):
                fetch(name, folder.name)
        with suppress(*absent if older_format else ()):
            return fetch("model.safetensors", folder.name).parent
        return fetch("pytorch_model.bin", folder.name).parent
    except Exception as error:  # The client raises its own errors, its HTTP library's, OSError and ValueError.
        reason = str(error).strip().partition("\n")[0]
        raise ZooError(
            f"The weights '{reference}' could not be fetched from the Hugging Face Hub ({reason}). Put their "
            f"config.json and model.safetensors in a folder, and give its path or place it in ZOO_WEIGHTS_DIR "
            f"as '{reference}'."
        ) from None
