"""Finds a model's files: in its folder, in the Hugging Face cache, or else on the Hub."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from will.base.log import Notices
from will.errors import InputError

HUB = "hf:"
_WORD = r"\w[\w.-]*"
_ADDRESS = re.compile(
    rf"hf://(?P<name>{_WORD}/{_WORD})(@(?P<revision>(refs/{_WORD}/)?{_WORD}))?"
    rf"(/(?P<file>({_WORD}/)*{_WORD}))?",
    re.ASCII,
)
_NEEDS_NONE = "cifar10.ini (images), audio-small.ini and table.ini (texts too) need no download"


class NotFetched(InputError):
    """The Hub could not be reached. The message ends in a remedy, which a caller can go on with."""


class NoSuchFile(InputError):
    """The model is known to lack the file."""


class Address(NamedTuple):
    name: str
    revision: str | None
    file: str | None

    @classmethod
    def of(cls, text: str) -> "Address":
        if not (parts := _ADDRESS.fullmatch(text)):
            raise InputError("write hf://OWNER/NAME, or hf://OWNER/NAME@REVISION")
        return cls(**parts.groupdict())

    @property
    def model(self) -> str:
        return f"hf://{self.name}" + (f"@{self.revision}" if self.revision else "")


def could_name_a_model(path: str) -> bool:
    """Whether a path that leads nowhere may be a model's name without its hf://."""
    is_file = path.endswith(".safetensors") or Path(path).exists()
    return not is_file and bool(re.fullmatch(f"{_WORD}/{_WORD}", path))


def model_file(model: str, file: str, notices: Notices) -> Path:
    """The local path of a file of `model`, which is hf://OWNER/NAME[@REVISION] or a folder.

    A cached file is used as it is, without asking the Hub for a newer one.
    """
    if not model.startswith(HUB):
        if not (path := Path(model, file)).is_file():
            raise NoSuchFile(f"there is no {path}")
        return path
    address = Address.of(f"{model}/{file}")
    if address.file != file:
        raise InputError("name the model and none of its files: hf://OWNER/NAME[@REVISION]")

    # The library's own look would import its HTTP client, which takes 0.1 s.
    absent = NoSuchFile(f"this model has no {file}")
    if os.path.isfile(_in_cache(address, ".no_exist")):  # noqa: PTH113 - it never raises
        raise absent
    if os.path.isfile(path := _in_cache(address, "snapshots")):  # noqa: PTH113
        return path

    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(address.name, file, revision=address.revision)
        if cached is None:
            return _download(address, notices)
    except Exception as error:  # its HTTP library's errors have no base class in common with it
        if reason := _refusal(error):
            raise InputError(reason) from error
        if _is_absent(error):
            _remember_absence(address)
            raise absent from error
        url = f"https://huggingface.co/{address.name}/resolve/{address.revision or 'main'}/{file}"
        raise NotFetched(
            f"its {file} is not in the cache, and {_failure(error)}\n"
            f"the recipes {_NEEDS_NONE}\n"
            f"fetch {url} in another way, and name your copy instead"
        ) from error
    if not isinstance(cached, str):
        raise absent
    return Path(cached)


def pinned(model: str, path: Path) -> str:
    """The model's address, with the commit that its file `path` comes from."""
    commits = (each.name for each in path.parents if each.parent.name == "snapshots")
    if model.startswith(HUB) and (commit := next(commits, None)):
        return Address.of(model)._replace(revision=commit).model
    return model


def _download(address: Address, notices: Notices) -> Path:
    from huggingface_hub import constants, hf_hub_download, utils

    name, revision, file = address
    is_small = str(file).endswith(".json")
    if not (constants.HF_HUB_OFFLINE or is_small):
        notices.notice(f"downloading {file} of {name}, once, into {constants.HF_HUB_CACHE}")
    hides_bar = (notices.quiet or is_small) and not utils.are_progress_bars_disabled()
    if hides_bar:
        utils.disable_progress_bars()
    try:
        return Path(hf_hub_download(name, file, revision=revision))
    finally:
        if hides_bar:
            utils.enable_progress_bars()


def _refusal(error: Exception) -> str:
    """What the Hub has answered about the whole model, if it has."""
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return "this model is gated; accept its terms on the Hub, and log in with `hf auth login`"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return "the Hub has no such model; check its name, or log in if it is private"
    if isinstance(error, errors.RevisionNotFoundError):
        return "this model has no such revision"
    return ""


def _is_absent(error: Exception) -> bool:
    responses = (getattr(each, "response", None) for each in (error, error.__cause__))
    return any(getattr(each, "status_code", None) == 404 for each in responses)


def _remember_absence(address: Address) -> None:
    """Marks a missing file for offline use. The library does so for the Hub, but no mirror."""
    if _in_cache(address._replace(file=""), "snapshots").is_dir():
        mark = _in_cache(address, ".no_exist")
        with suppress(OSError):  # the cache may be read-only
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def _in_cache(address: Address, part: str) -> Path:
    """A file's path in the cache. It can exist only if the address names a commit."""
    from huggingface_hub import constants

    model = f"models--{address.name.replace('/', '--')}"
    return Path(constants.HF_HUB_CACHE, model, part, address.revision or "main", str(address.file))


def _failure(error: Exception) -> str:
    from huggingface_hub import constants

    cause = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
    return "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else f"downloading failed ({cause})"
