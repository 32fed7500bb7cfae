"""Uses one part of an installed Longthread, in an environment that has nothing else."""

import importlib
import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import longthread as lt


def core():
    files = Path(sysconfig.get_path("purelib")).rglob("*")
    megabytes = sum(path.stat().st_size for path in files if path.suffix != ".pyc") / 1e6
    assert megabytes < 60, megabytes
    assert all(getattr(lt, name) for name in lt.__all__ + dir(lt))

    def add(a: int, b: int) -> int:
        return a + b

    session = lt.ChatProject.open("wheel").new_session()
    session.append(lt.HumanMessage("Add."))
    session.invoke(
        lt.Agent(lt.ScriptedModel([lt.ToolCall("add", {"a": 1, "b": 2}), "3"]), tools=[add])
    )
    assert session.thread[2].content == "3"

    chat = Path("chat.json")
    chat.write_text(json.dumps([{"role": "user", "content": "Deploy it."}]))
    command = Path(sys.executable).with_name("longthread")
    assert b"Deploy it." in subprocess.check_output([command, "compress", "--input", chat])
    return f"{megabytes:.1f} MB"


def yaml():
    Path("settings.yaml").write_text("language: zh")
    assert lt.init_config(_config_file="settings.yaml").language == "zh"


def images():
    from PIL import Image

    Image.new("RGB", (9, 9)).save("a.png")
    assert lt.ImageMessage("a.png").media


def langchain():
    assert lt.LangChainAdapter(lt.ContextManager()).messages == []
    assert lt.LangChainMiddleware().tools


def local():
    assert lt.Agent("local/HuggingFaceTB/SmolLM2-360M-Instruct", max_tokens=3).invoke("Hi").content


def mcp():
    program = (
        "from mcp.server import MCPServer; s = MCPServer('s'); s.tool('f')(lambda: 1); s.run()"
    )
    model = lt.ScriptedModel(["ok"])
    with lt.MCPClient({"s": {"command": sys.executable, "args": ["-c", program]}}) as client:
        lt.Agent(model, tools=[client]).invoke("Hi")
    assert model.requests[0].tools[0].name == "f"


def memory():
    store = lt.Memory(user="wheel")
    id = store.add("My puppy chewed a shoe.")
    assert [hit.id for hit in store.search("Do I have a dog?", k=1)] == [id]


def postgres():
    try:
        lt.ChatProject.list_all(db="postgresql://127.0.0.1:1/none")
    except lt.StorageError as error:  # as against the ConfigError of a missing driver
        return str(error)[:50]
    raise AssertionError("nothing should listen there")


def ray():
    importlib.import_module("longthread.graph.ray.deployments")  # `.ci/cluster` runs it


def server():
    assert importlib.import_module("longthread.server").create_app(upstream="http://127.0.0.1:1")


def tracing():
    importlib.import_module("longthread.tracing.spans")  # `.ci/cluster` exports to Phoenix


part = sys.argv[1]
print(f"Python {sys.version.split()[0]}, {part}: works", globals()[part]() or "")
