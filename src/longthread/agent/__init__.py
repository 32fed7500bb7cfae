"""The agent and its one loop."""

from longthread.agent.agent import Agent

__all__ = ["Agent"]
