"""Choose and download files from Hugging Face."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, constants, errors, hf_hub_download, try_to_load_from_cache

from longthread.errors import ConfigError

# Best trade of size for quality first.
_QUANTISATIONS = ("Q4_K_M", "Q4_K_S", "Q5_K_M", "Q4_0", "Q6_K", "Q8_0", "F16", "BF16")
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def download(repo: str, files: Sequence[str]) -> list[Path]:
    """Download files into the hub's own cache, with progress on stderr."""
    with _contact(repo):
        return [Path(hf_hub_download(repo, file)) for file in files]


def download_once(repo: str, needed: Sequence[str], optional: Sequence[str]) -> Path:
    """The folder of a repository's files. Once they are cached, the hub is not asked again."""
    with _contact(repo):
        paths = [Path(p) for f in needed if isinstance(p := try_to_load_from_cache(repo, f), str)]
        if len(paths) < len(needed):
            files = HfApi().list_repo_files(repo)
            if missing := [file for file in needed if file not in files]:
                raise ConfigError(f"{repo} has no {missing[0]}")
            # The needed files come last, so that a broken download never passes for a whole one.
            paths = download(repo, [file for file in (*optional, *needed) if file in files])
    return paths[-1].parents[needed[-1].count("/")]


def download_gguf(repo: str, choice: str | None) -> Path:
    """Download the model that `choice` names by file or quantisation, or else a sensible one."""
    with _contact(repo):
        files = HfApi().list_repo_files(repo)
    return download(repo, _choose(repo, files, choice))[0]


def _choose(repo: str, files: Sequence[str], choice: str | None) -> list[str]:
    """Return the files of one model, in order: a large one is split into parts."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.endswith(".gguf") and "mmproj" not in file.lower():  # Not an image encoder.
            models.setdefault(_PART.sub("", file), []).append(file)
    if not models:
        raise ConfigError(f"{repo} has no GGUF files, and only SmolLM2-Instruct can be converted")
    if choice is None and len(models) == 1:
        return models.popitem()[1]
    for wanted in [_PART.sub("", choice)] if choice else _QUANTISATIONS:
        pattern = re.compile(rf"(?:^|[-_./]){re.escape(wanted)}(?:$|[-./])", re.IGNORECASE)
        if matches := [model for model in models if pattern.search(model)]:
            return models[min(matches, key=len)]
    problem = f"has no {choice}" if choice else "has no usual quantisation"
    raise ConfigError(f"{repo} {problem}; name one of: {', '.join(models)}")


@contextmanager
def _contact(repo: str) -> Iterator[None]:
    """Talk to the hub without telemetry, and put a failure into one line."""
    # The environment variable would come too late if the program has imported the client already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield
    except errors.GatedRepoError as error:
        raise ConfigError(f"{repo} is gated: accept its terms and set HF_TOKEN") from error
    except errors.RepositoryNotFoundError as error:
        raise ConfigError(f"No repository {repo} was found; if private, set HF_TOKEN") from error
    except (httpx2.HTTPError, OSError, errors.HFValidationError, errors.XetDownloadError) as error:
        # The client wraps a network failure in advice about its cache.
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
        reason = str(cause or error).strip().partition("\n")[0]
        raise ConfigError(f"Cannot download {repo} from {constants.ENDPOINT}: {reason}") from error
