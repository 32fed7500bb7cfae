"""Real Ray Serve and Phoenix. Only `.ci/cluster` runs these tests."""

import os
import socket
import subprocess
import time
from pathlib import Path

import httpx2
import pytest

PHOENIX = os.environ.get("LONGTHREAD_TEST_PHOENIX")
collect_ignore_glob = [] if PHOENIX else ["*"]


@pytest.fixture(scope="session", autouse=True)
def loopback_only():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("these tests must not reach a network: run them through .ci/cluster", 1)


@pytest.fixture(scope="session")
def eventually():
    def wait(probe):
        deadline = time.monotonic() + 180
        while not (found := probe()):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return found

    return wait


@pytest.fixture(scope="module")
def phoenix(loopback_only, eventually):
    """Gives the spans of a project."""

    def spans(project):
        reply = httpx2.get(f"http://127.0.0.1:6006/v1/projects/{project}/spans", timeout=60)
        return reply.json()["data"] if reply.is_success else []

    def listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", 6006)) == 0

    settings = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    }
    log = Path.home() / "phoenix.log"
    with (
        log.open("w") as file,
        subprocess.Popen(
            [PHOENIX, "serve"], env=os.environ | settings, stdout=file, stderr=file
        ) as process,
    ):
        try:
            eventually(listening)
            yield spans
        finally:
            process.kill()


@pytest.fixture(scope="module")
def cluster(loopback_only):
    import ray
    from ray import serve

    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 * 2**20)
    yield serve
    serve.shutdown()
    ray.shutdown()
