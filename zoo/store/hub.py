"""Sending a saved model to the Hugging Face Hub, and fetching one from it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import (
    CommitOperationAdd,
    HfApi,
    get_hf_file_metadata,
    get_token,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import EntryNotFoundError, HFValidationError, RevisionNotFoundError
from huggingface_hub.utils import validate_repo_id

from zoo.errors import ZooError
from zoo.progress import say
from zoo.store.card import card
from zoo.store.saved import read_config, read_json

LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write there."


def _status(error: Any) -> int | None:
    return error and (getattr(getattr(error, "response", None), "status_code", None) or _status(error.__cause__))


@contextmanager
def _explained(failure: str, if_refused: str) -> Iterator[None]:
    try:
        yield
    except ZooError:
        raise
    except Exception as error:  # The client raises its own errors, its HTTP library's, OSError and ValueError.
        reason = str(error).strip().partition("\n")[0]
        reason = "it has no such revision" if isinstance(error, RevisionNotFoundError) else reason
        raise ZooError(f"{failure} ({reason}).{f' {if_refused}' if _status(error) in (401, 403) else ''}") from None


def check_push(repo_id: str, token: str | None = None) -> None:
    """What can be known to stop a push without asking the Hub."""
    try:
        validate_repo_id(repo_id)
    except HFValidationError:
        raise ZooError(
            f"'{repo_id}' is not a Hub id, which is owner/name in letters, digits, '-', '_' and '.'."
        ) from None
    if "/" not in repo_id:
        raise ZooError(f"A Hub id is owner/name, and '{repo_id}' has no owner.")
    if not (token or get_token()):
        raise ZooError(f"Pushing to {repo_id} needs a token. {LOG_IN}")


def _make_repo(api: HfApi, repo_id: str, public: bool) -> None:
    """The Hub ignores `private` for a repository that exists, so that one is asked what it is."""
    try:
        api.create_repo(repo_id, private=not public)
    except Exception as error:
        if _status(error) not in (403, 409):  # A token may be allowed to write to a repository, and not to make one.
            raise
        private = api.model_info(repo_id).private
        if not (private or public):
            raise ZooError(f"{repo_id} exists and is public. Push with --public, or choose another name.") from None
        if private and public:
            say(
                f"Warning: {repo_id} stays private, since its history would go public too. Change that in its settings."
            )


def push(folder: Path | None, repo_id: str, public: bool = False, token: str | None = None) -> str:
    """Uploads the configuration, the weights and a fresh card in one commit, whose hash it returns."""
    if folder is None or not folder.is_dir():
        raise ZooError("Only a model that `zoo run` saved, or one of the catalogue's trained heads, can be pushed.")
    check_push(repo_id, token)
    readme = card(read_config(folder).model_dump(), repo_id).encode()
    api = HfApi(token=token)
    with _explained(f"The push to {repo_id} failed, and committed nothing", f"The Hub refused the token. {LOG_IN}"):
        files = [CommitOperationAdd(name, folder / name) for name in ("config.json", "model.safetensors")]
        _make_repo(api, repo_id, public)
        return api.create_commit(
            repo_id, [*files, CommitOperationAdd("README.md", readme)], commit_message="Add the model"
        ).oid


def _download(repo_id: str, revision: str | None) -> Path:
    folder = Path(hf_hub_download(repo_id, "config.json", revision=revision)).parent
    hf_hub_download(repo_id, "model.safetensors", revision=folder.name)
    if "format_version" not in read_json(folder / "config.json"):
        with suppress(EntryNotFoundError):
            hf_hub_download(repo_id, "preprocessor_config.json", revision=folder.name)
    return folder


def fetch(repo_id: str, revision: str | None) -> Path:
    """The model's folder in the Hub's cache, all from one commit. Without a network, the copy that was last fetched."""
    with _explained(
        f"The model '{repo_id}' could not be fetched",
        "Check the name. If it is private, run `hf auth login` or set HF_TOKEN.",
    ):
        # The client moves a branch to its new commit before it downloads, so a broken download would hide the old copy.
        if isinstance(try_to_load_from_cache(repo_id, "config.json", revision=revision), str):
            commit = None
            with suppress(Exception):  # Whatever is wrong, the client finds it again below, and knows what to do.
                commit = get_hf_file_metadata(hf_hub_url(repo_id, "config.json", revision=revision)).commit_hash
            if commit:
                _download(repo_id, commit)
        return _download(repo_id, revision)
