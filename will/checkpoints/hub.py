"""Finds a file of the Hugging Face Hub in its cache, or else downloads it."""

import re
from pathlib import Path

from will.base.log import Notices
from will.errors import InputError

_USUAL_FILE = "model.safetensors"
_WORD = r"\w[\w.-]*"
_ADDRESS = re.compile(
    rf"hf://(?P<model>{_WORD}/{_WORD})(@(?P<revision>{_WORD}))?(/(?P<file>({_WORD}/)*{_WORD}))?",
    re.ASCII,
)


class NotFetched(InputError):
    """The Hub could not be reached. The message ends in a remedy: to name a local file."""


def could_name_a_model(path: str) -> bool:
    """Whether a path that leads nowhere may be a model's name without its hf://."""
    is_file = path.endswith(".safetensors") or Path(path).exists()
    return not is_file and bool(re.fullmatch(f"{_WORD}/{_WORD}", path))


def fetch(address: str, notices: Notices) -> Path:
    """A cached file is used as it is, without asking the Hub for a newer one."""
    if not (parts := _ADDRESS.fullmatch(address)):
        raise InputError("write hf://OWNER/NAME, or hf://OWNER/NAME@REVISION/FILE.safetensors")
    model, revision, file = parts["model"], parts["revision"], parts["file"] or _USUAL_FILE
    if not file.endswith(".safetensors"):
        raise InputError("will downloads only .safetensors files, as other kinds can hold code")

    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(model, file, revision=revision)
        return (
            Path(cached) if isinstance(cached, str) else _download(model, revision, file, notices)
        )
    except Exception as error:  # its HTTP library's errors have no base class in common with it
        url = f"https://huggingface.co/{model}/resolve/{revision or 'main'}/{file}"
        if reason := _refusal(error, file):
            raise InputError(reason) from error
        raise NotFetched(
            f"it is not in the cache, and {_failure(error)}\n"
            f"fetch {url} in another way, and name that file instead"
        ) from error


def _download(model: str, revision: str | None, file: str, notices: Notices) -> Path:
    from huggingface_hub import constants, hf_hub_download, utils

    if not constants.HF_HUB_OFFLINE:
        notices.notice(f"downloading {file} of {model}, once, into {constants.HF_HUB_CACHE}")
    hides_bar = notices.quiet and not utils.are_progress_bars_disabled()
    if hides_bar:
        utils.disable_progress_bars()
    try:
        return Path(hf_hub_download(model, file, revision=revision))
    finally:
        if hides_bar:
            utils.enable_progress_bars()


def _refusal(error: Exception, file: str) -> str:
    """What the Hub has answered, if it has."""
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return "this model is gated; accept its terms on the Hub, and log in with `hf auth login`"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return "the Hub has no such model; check its name, or log in if it is private"
    if isinstance(error, errors.RevisionNotFoundError):
        return "this model has no such revision"
    if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, FileNotFoundError):
        return f"this model has no {file}; name its file, as in hf://OWNER/NAME/FILE.safetensors"
    return ""


def _failure(error: Exception) -> str:
    from huggingface_hub import constants

    cause = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
    return "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else f"downloading failed ({cause})"
