"""Start llama.cpp servers and keep one for each model and window.

Each runs in a child process, because llama.cpp writes straight to the terminal and aborts on
some damaged files. Neither may happen to the program that uses it.
"""

import atexit
import json
import re
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import httpx2

from longthread import forks
from longthread.errors import ConfigError, needs_extra
from longthread.models.local.header import trained_window
from longthread.validation import PositiveInt, check_value

# Memory for the whole window is taken at the start: 2 to 3 GB at this size for a common model.
DEFAULT_WINDOW_CAP = 16_384  # llama.cpp reserves memory for the whole window at once

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class LocalServer:
    """A running OpenAI-compatible server. It stops when this process does.

    Attributes:
        base_url: Its address, ending in `/v1`.
        api_key: A random key, which keeps out other local users and web pages.
        window: The tokens that one request has for its prompt and reply together.
    """

    base_url: str
    api_key: str = field(repr=False)
    window: int
    _process: subprocess.Popen[bytes] = field(repr=False)


_servers: dict[tuple[Path, int], LocalServer] = {}
_lock = forks.Lock()


def serve(name: str, window: int | None = None) -> LocalServer:
    """Return the server for a model, first downloading and starting it if need be.

    Args:
        name: The path of a `.gguf` file, or a Hugging Face repository: `owner/repo`,
            `owner/repo:QUANT` or `owner/repo/file.gguf`.
        window: The context size in tokens. llama.cpp rounds it up to a multiple of 256, and it
            never exceeds the model's own. The default is the model's own, up to 16,384.

    Raises:
        ConfigError: If the model cannot be found, fetched or loaded.
    """
    window = check_value("window", window, PositiveInt | None)
    with needs_extra("local"):
        from longthread.models.local.weights import locate

        if find_spec("xllamacpp") is None:  # Only the child imports it.
            raise ModuleNotFoundError(name="xllamacpp")

    try:
        path, template = locate(name)
        window = min(window or DEFAULT_WINDOW_CAP, trained_window(path))
    except (OSError, RuntimeError) as error:  # The latter for an unknown `~user`.
        raise ConfigError(f"Cannot load {name}: {error}") from error
    with _lock:
        server = _servers.get((path, window))
        if server is None or server._process.poll() is not None:
            server = _servers[path, window] = _start(path, template, window)
        return server


def _start(path: Path, template: str, window: int) -> LocalServer:
    key = secrets.token_urlsafe()
    settings = {"path": str(path), "template": template, "window": window, "key": key}
    with tempfile.TemporaryFile() as log, ExitStack() as cleanup:
        process = subprocess.Popen(
            [sys.executable, "-P", _HERE / "child.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
            start_new_session=True,  # The terminal's Ctrl-C stops a turn, not the server.
        )
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        assert process.stdin and process.stdout
        # Not as arguments, which other users can read. If the child is gone, its log says why.
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps(settings).encode() + b"\n")
        address = process.stdout.readline().decode().strip()
        if not address:
            status = process.wait()
            log.seek(0)
            raise ConfigError(f"llama.cpp cannot load {path}: {_cause(log.read(), status)}")
        server = LocalServer(f"{address}/v1", key, _granted_window(address, key), process)
        atexit.register(cleanup.pop_all().close)
        return server


def _granted_window(address: str, key: str) -> int:
    headers = {"Authorization": f"Bearer {key}"}
    response = httpx2.get(f"{address}/props", headers=headers, timeout=60, trust_env=False)
    return int(response.raise_for_status().json()["default_generation_settings"]["n_ctx"])


def _cause(log: bytes, status: int) -> str:
    """Pick the line that explains a failed start."""
    text = log.decode(errors="replace").strip()
    # llama.cpp's first error is the cause and the rest follow from it; Python's comes last.
    if error := re.search(r"^[\d.]+ E (?:\w+: )?(.+)", text, re.MULTILINE):
        return error[1].strip()
    return text.splitlines()[-1] if text else f"it ended with status {status}"
