"""Finding pretrained weights: a local path, ZOO_WEIGHTS_DIR, the Hub's cache, then the Hub."""

from pathlib import Path

from zoo.errors import ZooError
from zoo.store.places import provided


def local_weights(reference: str) -> Path | None:
    """The file or folder that `reference` names, directly or in ZOO_WEIGHTS_DIR."""
    if (path := Path(reference).expanduser()).exists():
        return path
    if reference.startswith((".", "~")) or path.is_absolute():
        raise ZooError(f"There are no weights at {reference}.")
    return provided("ZOO_WEIGHTS_DIR", reference)


def weights_folder(reference: str, *optional: str) -> Path:
    """A folder with `config.json` and `model.safetensors`, and those of the `optional` files that exist."""
    if path := local_weights(reference):
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    try:
        # A cached copy is used as it is: no wait for the network, and the weights do not change between runs.
        cached = [try_to_load_from_cache(reference, name) for name in ("config.json", "model.safetensors")]
        if all(isinstance(found, str) for found in cached):
            return Path(str(cached[0])).parent
        folder = Path(hf_hub_download(reference, "config.json")).parent
        for name in optional:
            try:
                hf_hub_download(reference, name, revision=folder.name)
            except (EntryNotFoundError, HfHubHTTPError):
                continue
        return Path(hf_hub_download(reference, "model.safetensors", revision=folder.name)).parent
    except Exception as error:  # The client raises its own errors, its HTTP library's, OSError and ValueError.
        reason = str(error).strip().partition("\n")[0]
        raise ZooError(
            f"The weights '{reference}' could not be fetched from the Hugging Face Hub ({reason}). Put their "
            f"config.json and model.safetensors in a folder, and give its path or place it in ZOO_WEIGHTS_DIR "
            f"as '{reference}'."
        ) from None
