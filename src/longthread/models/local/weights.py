"""Turn a model's name into a GGUF file on disk, using the network only the first time."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from filelock import FileLock
from platformdirs import user_cache_path

from longthread import config
from longthread.errors import ConfigError
from longthread.models.local import hub, smollm2

_HUB_NAME = re.compile(
    r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?<!\.gguf)(?:[:/](?P<choice>(?<=:)[\w-]+|(?<=/).+\.gguf))?"
)


class Weights(NamedTuple):
    """A GGUF file and a chat template, which is empty if the file's own is to be used."""

    path: Path
    template: str = ""


def locate(name: str) -> Weights:
    """Find a model on disk, or else fetch it."""
    # Links stay unresolved: the other parts of a split model lie beside the link.
    path = Path(name).expanduser().absolute()
    if path.is_file():
        return Weights(path)
    if not (match := _HUB_NAME.fullmatch(name)):
        raise ConfigError(f"{name!r} is neither an existing file nor a repository (owner/name)")
    repo, choice = match["repo"], match["choice"]
    if not choice and smollm2.REPOSITORY.fullmatch(repo):
        return Weights(_converted(repo), smollm2.chat_template())
    return Weights(_downloaded(name, repo, choice))


def _converted(repo: str) -> Path:
    def convert(target: Path) -> None:
        smollm2.convert(hub.download(repo, smollm2.FILES)[0].parent, target)

    return _cached(f"{repo}.Q8_0.gguf", convert)


def _downloaded(name: str, repo: str, choice: str | None) -> Path:
    """The file stays in the hub's cache, shared with other programs; ours notes where it is."""

    def download(note: Path) -> None:
        note.write_bytes(bytes(hub.download_gguf(repo, choice)))

    def noted_path(note: Path) -> Path:
        return Path(os.fsdecode(note.read_bytes()))

    return noted_path(_cached(f"{name}.path", download, lambda note: noted_path(note).exists()))


def _cached(
    name: str, write: Callable[[Path], None], is_usable: Callable[[Path], bool] = Path.is_file
) -> Path:
    """Return a file in the cache, which one process writes and none sees until it is whole."""
    root = Path(config.own("cache") or user_cache_path("longthread", False))
    path = root.expanduser().absolute() / "models" / quote(name.replace("/", "--"))

    def is_ready() -> bool:
        return path.exists() and is_usable(path)

    if is_ready():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if is_ready():
            return path
        partial = Path(f"{path}.partial")
        try:
            write(partial)
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return path
