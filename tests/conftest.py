import contextlib
import os
import signal
import socket
import threading
import uuid

import psycopg
import pytest
import uvicorn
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

# A shell's background job ignores Ctrl-C, and so would the programs that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_ambient_providers(monkeypatch, tmp_path):
    """No test may find a real key, in the environment or in a `.env` file."""
    for name in list(os.environ):
        if name.endswith(("API_KEY", "API_BASE", "BASE_URL")) or name == "LONGTHREAD_CHAT_MODEL":
            monkeypatch.delenv(name)
    monkeypatch.setenv("LONGTHREAD_DB", str(tmp_path / "data" / "longthread.db"))
    monkeypatch.setattr("longthread.config.active", None)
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


@pytest.fixture
def postgres():
    """The URL of an empty database on the server that `.ci/postgres` starts."""
    if not (admin := os.environ.get("LONGTHREAD_TEST_POSTGRES")):
        pytest.skip("no PostgreSQL: run the tests through .ci/postgres")
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield admin.replace("/postgres?", f"/{name}?")
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, monkeypatch):
    """Makes each kind of database the default in turn."""
    if request.param == "postgres":
        monkeypatch.setenv("LONGTHREAD_DB", request.getfixturevalue("postgres"))
    return os.environ["LONGTHREAD_DB"]


@pytest.fixture
def serve():
    """Starts Longthread's own server on a free port, and returns its address."""
    with contextlib.ExitStack() as stack:

        def start(**settings):
            from longthread.server import create_app

            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            config = uvicorn.Config(create_app(**settings), log_level="warning", ws="none")
            running = uvicorn.Server(config)
            thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
            thread.start()
            stack.callback(thread.join, 10)
            stack.callback(setattr, running, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield start
