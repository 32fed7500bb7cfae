"""How to reach each server: from a mapping, or from the JSON file that MCP hosts share."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct

from longthread import config
from longthread.encoding import to_json
from longthread.errors import ConfigError
from longthread.messages import Json

Servers = Mapping[str, Any] | str | os.PathLike[str]

_MAX_FILE_BYTES = 5_000_000  # A larger file is no list of servers, and is refused unparsed.
_MIN_SECRET_CHARS = 4  # Hiding every "1" would make an error unreadable.
_ALIASES = {"type": "transport", "serverUrl": "url", "httpUrl": "url"}
_VARIABLE = re.compile(r"\$\{(?:env:)?([^${}]+?)(?::-([^${}]*))?\}")
_STRING = r'("(?:\\.|[^"\\])*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[]}])", re.DOTALL)


class _Entry(Struct, rename="camel"):
    """What hosts write about a server. Each host has further fields, which are ignored."""

    transport: str = ""
    command: str = ""
    args: list[str | int | float] = []
    env: dict[str, str | int | float | bool | None] | None = None
    env_file: str | None = None
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str | int] | None = None
    disabled: bool = False
    enabled: bool = True
    disabled_tools: list[str] = []


class Server:
    """One server's checked settings, and the secrets among them."""

    def __init__(self, name: str, entry: _Entry, file: Path | None) -> None:
        self.name = name
        self._file = file
        self._secrets: set[str] = set()
        # Not `Path`, which would turn "./run" into "run".
        self.command = os.path.expanduser(self._text(entry.command).strip())  # noqa: PTH111
        self.args = [self._text(arg) for arg in entry.args]
        self.cwd = Path(self._text(entry.cwd)).expanduser() if entry.cwd else None
        self.env = self._env_file(entry.env_file) | self._texts(entry.env)
        self.url = self._text(entry.url).strip()
        self.headers = self._texts(entry.headers)
        self.disabled_tools = entry.disabled_tools
        self.transport = self._transport(entry.transport)
        for value in (*self.env.values(), *self.headers.values()):
            self._secrets.update([value, *value.split()])

    def redact(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _MIN_SECRET_CHARS:
                in_json = to_json(secret).decode()[1:-1]
                text = text.replace(secret, "***").replace(in_json, "***")
        return text

    def _transport(self, given: str) -> str:
        kind = re.sub(r"^streamable[-_]?", "", given.lower())
        if kind not in ("", "stdio", "http", "sse"):
            raise ConfigError(f"the transport must be stdio, http or sse, not {given!r}")
        if self.command and kind in ("", "stdio"):
            return "stdio"
        if kind == "stdio" or not self.url:
            wanted = {"": '"command" or "url"', "stdio": '"command"'}.get(kind, '"url"')
            raise ConfigError(f"{wanted} is missing")
        try:
            url = urlsplit(self.url)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ConfigError('"url" must be an http:// or https:// address')
        # Hosted servers put keys anywhere but in the host's name.
        rest = f"{url.username or ''}/{url.password or ''}/{url.path}/{url.query}"
        self._secrets.update(re.split("[/&=]", f"{rest}/{unquote(rest)}"))
        return kind or ("sse" if url.path.rstrip("/").endswith("/sse") else "http")

    def _env_file(self, name: str | None) -> dict[str, str]:
        if not name:
            return {}
        from dotenv import dotenv_values

        path = Path(self._text(name)).expanduser()
        with path.open(encoding="utf-8-sig") as file:
            return {key: value or "" for key, value in dotenv_values(stream=file).items()}

    def _texts(self, values: Mapping[str, object] | None) -> dict[str, str]:
        return {key: self._text(v) for key, v in (values or {}).items() if v is not None}

    def _text(self, value: object) -> str:
        text = value if isinstance(value, str) else json.dumps(value)
        return _VARIABLE.sub(self._variable, text) if self._file else text

    def _variable(self, match: re.Match[str]) -> str:
        assert self._file
        name, default = match.groups()
        folder = self._file.absolute().parent
        if name == "workspaceFolder":
            return str(folder.parent if folder.name in (".vscode", ".cursor") else folder)
        if name == "userHome":
            return str(Path.home())
        if name.startswith("input:"):
            raise ConfigError(f"only an editor can ask for {match[0]}: write ${{VARIABLE}} there")
        if value := config.settings(name)[0]:
            self._secrets.add(value)
            return value
        if default is None:
            raise ConfigError(f"the variable {name} is not set")
        return default


def read_servers(source: Servers) -> list[Server]:
    """The servers that are switched on."""
    file = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    table: Any = _read(file) if file else source
    for key in ("mcp", "mcpServers", "servers"):  # VS Code's settings have "mcp": {"servers": …}
        if isinstance(table, Mapping) and _is_table(table.get(key)):
            table = table[key]
    if not _is_table(table):
        raise ConfigError(
            f'{file or "servers"} must hold {{"mcpServers": {{NAME: {{"command" or "url": …}}}}}}'
        )
    servers = []
    for name, fields in table.items():
        try:
            plain = {_ALIASES.get(key, key): value for key, value in fields.items()}
            entry = msgspec.convert(msgspec.to_builtins(plain, enc_hook=os.fspath), _Entry)
            if entry.enabled and not entry.disabled:
                servers.append(Server(name, entry, file))
        except (ValueError, TypeError, OSError) as error:
            raise ConfigError(f"MCP server {name!r}: {error}") from None
    return servers


def _is_table(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(v, Mapping) for v in value.values())


def _read(path: Path) -> Any:
    """JSON, with the comments and trailing commas that editors allow."""
    if str(path).startswith(("http:", "https:", "{")):  # Echoing this could show a key.
        raise ConfigError("MCP servers are named in a JSON file: give its path")
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {_MAX_FILE_BYTES:,} bytes")
        text = data.decode(json.detect_encoding(data))
        for extra in (_COMMENT, _TRAILING_COMMA):  # Blanking keeps the positions in errors right.
            text = extra.sub(lambda match: match[1] or re.sub(".", " ", match[0]), text)
        return json.loads(text, object_pairs_hook=_without_repeats)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} cannot be read as JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise ValueError(f"{key!r} is given twice")
    return found
