"""Gives the engine to any agent that can change its base URL."""

from longthread.server.proxy.relay import Proxy

__all__ = ["Proxy"]
