"""Finding pretrained weights: a local path, ZOO_WEIGHTS_DIR, the Hub's cache, then the Hub."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from safetensors.numpy import save

from zoo.errors import ZooError
from zoo.progress import is_silenced
from zoo.store.atomic import replacing
from zoo.store.digest import arrays_digest, digest, file_digest
from zoo.store.places import cache_dir, provided
from zoo.store.saved import Weights, read_weights

# Of a checkpoint's folder, these decide what its network computes.
NETWORK_FILES = "*.safetensors", "*.bin", "config.json", "preprocessor_config.json", "*.py", "variables/*"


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


def own_config(weights: str, config: dict[str, Any] | None) -> dict[str, Any] | None:
    """The sizes of a network from scratch, or None if it has a checkpoint."""
    if weights == "none":
        # transformers takes these keys as the name of a kernel to download and run.
        return {key: value for key, value in (config or {}).items() if "_implementation" not in key}
    if config:
        raise ZooError("backbone.config sets the size of a network from scratch, so it goes with weights: none.")
    return None


def weights_digest(source: Path) -> str:
    files = [file for pattern in NETWORK_FILES for file in sorted(source.glob(pattern))] or [source]
    try:
        return digest(list(map(file_digest, files)))
    except OSError as error:
        raise ZooError(f"There are no weights in {source}: {error.strerror}.") from None


def read_pickled(path: Path) -> Weights:
    """A file of torch's. Only the first reading needs torch, and leaves a copy in the cache, named by its checksum."""
    folder = cache_dir() / "downloads" / weights_digest(path)
    for copy in folder.glob("*.safetensors"):
        with suppress(ZooError, OSError):
            if arrays_digest((arrays := read_weights(copy)).values()) == copy.stem:
                return arrays
    import torch

    try:
        tensors = torch.load(path, map_location="cpu", weights_only=True)
        arrays = {name: tensor.float().contiguous().numpy() for name, tensor in tensors.items()}
    except Exception:  # pickle's, zipfile's and torch's own.
        raise ZooError(f"{path} is not a file of torch's weights.") from None
    with suppress(OSError), replacing(folder / f"{arrays_digest(arrays.values())}.safetensors") as draft:
        draft.write_bytes(save(arrays))
    return arrays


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
