"""The embedded model behind `local/…`: llama.cpp's server on a loopback port."""

from longthread.models.local.server import LocalServer, serve

__all__ = ["LocalServer", "serve"]
