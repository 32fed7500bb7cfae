import os

import pytest
from hypothesis import HealthCheck, settings
from servers import Server

from longthread import Agent

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_ambient_providers(monkeypatch, tmp_path):
    """No test may find a real key, in the environment or in a `.env` file."""
    for name in list(os.environ):
        if name.endswith(("API_KEY", "API_BASE")) or name in ("BASE_URL", "LONGTHREAD_MODEL"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    with Server() as running:
        yield running
        running.shutdown()


@pytest.fixture
def agent(server):
    """Makes an agent that talks to `server`."""
    return lambda model="gpt-4.1", **settings: Agent(model, base_url=server.url, **settings)
