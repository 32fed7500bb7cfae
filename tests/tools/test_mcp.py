"""`MCPClient` against real servers, over stdio, streamable HTTP and SSE."""

import asyncio
import gc
import json
import os
import re
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import pytest

from longthread import (
    Agent,
    AIMessage,
    ConfigError,
    HumanMessage,
    MCPClient,
    MCPError,
    ScriptedModel,
    Thread,
    ToolCall,
    combine_tools,
    run_tool_call,
)

SCRIPT = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
STDIO = {"command": sys.executable, "args": [SCRIPT, "stdio"]}
SECRET = "hunter2-secret"


class Hosted:
    """A server in a process that the test starts."""

    def __init__(self, mode):
        self.mode, self.port = mode, 0
        self.start()
        url = f"http://127.0.0.1:{self.port}/{'sse' if mode == 'sse' else 'mcp'}"
        self.entry = {"url": url, "headers": {"Authorization": "Bearer right-key"}}

    def start(self):
        command = [sys.executable, SCRIPT, self.mode, str(self.port)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())

    def stop(self):
        self.process.kill()
        self.process.communicate()

    def restart(self):
        self.stop()
        self.start()


class Child:
    """A server that the client starts."""

    entry = STDIO

    def restart(self):
        pass

    stop = restart


@pytest.fixture
def host(request):
    host = Child() if request.param == "stdio" else Hosted(request.param)
    yield host
    host.stop()


everywhere = pytest.mark.parametrize("host", ["stdio", "http", "legacy", "sse"], indirect=True)


async def call(mcp, tool, /, **arguments):
    return await asyncio.wait_for(run_tool_call(ToolCall(tool, arguments), mcp), 30)


def python(code, **fields):
    return {"command": sys.executable, "args": ["-c", code], **fields}


def alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def double(n: int) -> int:
    return 2 * n


@everywhere
async def test_tools_prompts_and_resources(host):
    async with MCPClient(servers={"s": host.entry}, tool_name_prefix=True) as mcp:
        assert mcp.connected
        with pytest.raises(ConfigError, match="load_tools"):
            _ = mcp.tools
        tools = await combine_tools(await mcp.load_tools(), mcp, double)
        model = ScriptedModel([ToolCall("s_add", {"a": 1, "b": 2}), "Three."])
        await Agent(model=model, tools=tools).ainvoke("Add")
        assert model.requests[1].messages[-1].content == "3"
        assert (await call(mcp, "s_add", a="x")).is_error
        add, pid, note = ({t.name: t for t in tools}[f"s_{n}"] for n in ("add", "pid", "note"))
        assert [(t.read_only, t.idempotent) for t in (add, pid, note)] == [
            (True, False),
            (False, True),
            (False, False),
        ]
        assert re.fullmatch(r".* server 's'.*'s_'.*\nAdd before you note\.", add.instructions)
        assert add.instructions == note.instructions
        assert (await call(mcp, "s_structured")).content == '{"a":1}'

        result = await call(mcp, "s_media", size=1_500_000)
        assert result.content == "Look:\n[4 bytes of audio/wav, which cannot be shown]"
        assert result.media[0]["image_url"]["url"] == "data:image/png;base64," + "eHh4" * 500_000

        [prompt] = await mcp.get_prompts()
        assert (prompt.name, prompt.server, prompt.arguments[0]["name"]) == ("review", "s", "code")
        messages = await mcp.get_prompt("review", server="s", arguments={"code": 1})
        assert messages == [HumanMessage("Review 1"), AIMessage("Gladly.")]
        contents = [await mcp.get_resource(item.uri) for item in await mcp.get_resources()]
        assert contents == [["héllo"], [b"\0\1"]]
        with pytest.raises(MCPError, match=r"'s' failed: .*memo://none"):
            await mcp.get_resource("memo://none")
    assert not mcp.connected


@everywhere
async def test_a_server_that_dies_is_reconnected_and_nothing_is_replayed(host):
    async with MCPClient({"s": host.entry}) as mcp:
        await mcp.load_tools()
        results = await asyncio.gather(call(mcp, "hang"), call(mcp, "note", text="a", die=True))
        assert all(r.is_error and "may have acted" in r.content for r in results)
        host.restart()
        assert (await call(mcp, "note", text="b")).content == "noted"

        pid = int((await call(mcp, "pid")).content)
        os.kill(pid, signal.SIGKILL)  # while idle
        host.restart()
        if isinstance(host, Child):
            wait_until(lambda: not mcp.connected)
        assert (await call(mcp, "note", text="c")).content == "noted"
    assert Path("notes").read_text() == "abc"  # noqa: ASYNC240


def test_one_process_serves_blocking_code_and_any_loop(capfd):
    mcp = MCPClient({"s": STDIO})
    steps = [[ToolCall("pid"), ToolCall("double", {"n": 2}), ToolCall("hang")], "Done."]
    thread = HumanMessage("Go") | Thread()
    thread | Agent(ScriptedModel(steps), tools=[mcp, double], tool_timeout=2)
    results = {m.name: m.content for m in thread if m.role == "tool"}
    assert results["double"] == "4"
    assert "timed out" in results["hang"]
    for _ in range(2):
        assert asyncio.run(call(mcp, "pid")).content == results["pid"]
    assert capfd.readouterr() == ("", "")
    del mcp, thread
    wait_until(lambda: gc.collect() >= 0 and not alive(int(results["pid"])))


def test_a_call_can_be_approved_by_an_agent_that_has_not_run():
    thread = Thread([HumanMessage("Go"), AIMessage(tool_calls=[ToolCall("add", {"a": 1, "b": 1})])])
    with MCPClient({"s": STDIO}) as mcp:
        agent = Agent(ScriptedModel([]), tools=mcp)
        assert agent.run_tool_call(thread.pending_calls[0], thread=thread).content == "2"


async def test_clients_close_in_any_order_and_from_any_task():
    clients = [MCPClient({"s": STDIO}) for _ in range(2)]
    results = await asyncio.gather(*(call(mcp, "pid") for mcp in clients * 2))
    pids = [int(result.content) for result in results]
    assert pids[:2] == pids[2:]
    await asyncio.create_task(clients[0].disconnect())
    assert [*map(alive, pids[:2])] == [False, True]
    await asyncio.to_thread(asyncio.run, clients[1].disconnect())
    assert not alive(pids[1])


def test_a_server_that_ignores_its_stdin_ends_with_the_program():
    stubborn = f"import runpy, sys, time; sys.argv[1:] = ['stdio']; runpy.run_path({SCRIPT!r}); "
    program = f"""
import asyncio, longthread as lt
mcp = lt.MCPClient({{"s": {python(stubborn + "time.sleep(60)")!r}}})
print(asyncio.run(lt.run_tool_call(lt.ToolCall("pid"), mcp)).content)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=40)
    assert done.stderr == b""
    assert not alive(int(done.stdout))


@pytest.mark.parametrize("cursors", ["end", "repeat"])
async def test_pages_are_followed_and_names_made_legal(cursors):
    entry = {**STDIO, "args": [SCRIPT, "pages", cursors]}
    async with MCPClient({"my server": entry}, tool_name_prefix=True) as mcp:
        await mcp.load()
        assert mcp.prompts == mcp.resources == []
        assert all(re.fullmatch(r"my_server_\w{1,54}", tool.name) for tool in mcp.tools)
        assert mcp.tools[0].parameters == {"type": "object", "properties": {}}
        reached = [(await call(mcp, tool.name)).content for tool in mcp.tools]
    assert reached == ["files.read", "files/read", "x" * 70 + "1", "x" * 70 + "2"]


async def test_endless_pages_are_refused():
    async with MCPClient({"s": {**STDIO, "args": [SCRIPT, "pages", "endless"]}}) as mcp:
        with pytest.raises(MCPError, match="past 1,000 pages"):
            await mcp.load_tools()


async def test_ambiguity_is_an_error():
    async with MCPClient({"a": STDIO, "b": STDIO}) as mcp:
        with pytest.raises(ConfigError, match="tool_name_prefix=True"):
            await mcp.load_tools()
        with pytest.raises(ConfigError, match="pass server=, one of a, b"):
            await mcp.get_prompt("review")
        with pytest.raises(ConfigError, match="there are: a, b"):
            await mcp.get_resource("memo://text", server="c")


def assert_fails(entry, words, **options):
    mcp = MCPClient({"s": entry}, **options)
    with pytest.raises(MCPError, match=words) as caught:
        Agent(ScriptedModel([]), tools=mcp).invoke("Hi")
    assert "\n" not in str(caught.value)
    assert SECRET not in "".join(traceback.format_exception(caught.value)) + repr(mcp)


def test_a_failed_start_is_explained():
    assert_fails({"command": "no-such-program"}, "No such file.*no-such-program")
    code = "import os, sys; sys.exit('bad\\ntoken ' + os.environ['TOKEN'])"
    assert_fails(python(code, env={"TOKEN": SECRET}), r"stderr ends: bad token \*\*\*")
    assert_fails(python("import sys; sys.stdin.read()"), "no answer in 0.2 s", timeout=0.2)


@pytest.mark.parametrize("host", ["http", "sse"], indirect=True)
def test_a_wrong_key_or_address_is_explained(host):
    url = host.entry["url"]
    wrong = {"url": f"{url}?key={SECRET}", "headers": {"Authorization": f"Bearer {SECRET}"}}
    assert_fails(wrong, "HTTP 401")
    assert_fails({**host.entry, "url": f"{url}/{SECRET}/{host.mode}"}, "HTTP 404")
    assert_fails({"url": url, "headers": {"Authorization": f"a\n{SECRET}"}}, "header")
    host.stop()
    assert_fails({"url": url.replace("//", f"//me:{SECRET}@")}, "no connection to 127.0.0.1")
    host.start()


@pytest.mark.parametrize("host", ["http", "sse"], indirect=True)
async def test_a_key_in_the_address_stays_out_of_the_logs(host, caplog):
    caplog.set_level("DEBUG")
    async with MCPClient({"s": {**host.entry, "url": f"{host.entry['url']}?key={SECRET}"}}) as mcp:
        assert (await call(mcp, "add", a=1, b=2)).content == "3"
    assert "key=***" in caplog.text
    assert SECRET not in caplog.text


async def test_a_file_as_an_editor_saves_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    env = {"A": "${env:TOKEN}", "B": "${UNSET:-//b,]}", "C": 1, "D": "${workspaceFolder}"}
    entry = {**STDIO, "type": "stdio", "env": env, "envFile": "vars", "disabledTools": ["add"]}
    (tmp_path / "vars").write_text("E=e")
    (tmp_path / ".vscode").mkdir()
    (file := tmp_path / ".vscode/mcp.json").write_text(
        f"""{{ // "mine"
        "inputs": [], /* none */
        "servers": {{
            "s": {json.dumps(entry)},
            "off": {{"url": "${{UNSET}}", "disabled": true}}, // later
        }}}}""",
        encoding="utf-8-sig",
        newline="\r\n",
    )
    async with MCPClient(file) as mcp:
        values = [(await call(mcp, "setting", name=name)).content for name in [*"ABCDE", "TOKEN"]]
        assert values == [SECRET, "//b,]", "1", str(tmp_path), "e", "unset"]
        assert (await call(mcp, "setting", name="A", fail=True)).content == "Error: ***"
        assert "add" not in [tool.name for tool in mcp.tools]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[]", "must hold"),
        ('{"mcpServers": {"s": {}}}', '\'s\': "command" or "url" is missing'),
        ('{"s": {"command": "x", "args": "-y"}}', r"Expected `array`.*args"),
        ('{"s": {"type": "ws", "url": "x"}}', "stdio, http or sse"),
        (f'{{"s": {{"url": "http://h:{SECRET}/"}}}}', "http:// or https://"),
        ('{"s": {"url": "${UNSET}"}}', "UNSET is not set"),
        ('{"s": {"url": "${input:key}"}}', "only an editor"),
        ('{"s": {"url": "a"}, "s": {}}', "'s' is given twice"),
        ('/*\n*/ {"s": {"command": "C:\\Users"}}', "escape: line 2"),
        pytest.param("[" * 1_000_000, "as JSON", id="deep"),
        pytest.param(" " * 5_000_001, "larger than", id="large"),
    ],
)
def test_a_bad_file_is_explained(text, words):
    Path("mcp.json").write_text(text)
    with pytest.raises(ConfigError, match=words) as caught:
        MCPClient("mcp.json")
    assert SECRET not in str(caught.value)


@pytest.fixture(scope="module")
def shared():
    with MCPClient({"s": STDIO | {"env": {"KEY": 'pass"word'}}}) as mcp:
        yield mcp


def texts(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.mark.parametrize(
    ("blocks", "data", "added"),
    [
        (["Found 1 row"], {"rows": [7]}, '{"rows":[7]}'),
        (['{"a": 1}'], {"a": 1, "b": 2}, '{"a":1,"b":2}'),
        (['{"a": 1}'], {"a": True}, '{"a":true}'),
        (["3"], {"deleted": 3}, '{"deleted":3}'),
        (["1", "2"], {"result": [[1], [2]]}, '{"result":[[1],[2]]}'),
        ([], {"result": []}, '{"result":[]}'),
        (["Found:", '{\n "b": 2.0, "a": "\\u00e9"}'], {"a": "é", "b": 2}, None),
        (["12"], {"result": "12"}, None),
        (["a", "2"], {"result": ["a", 2]}, None),
        (["a file"], {"content": "a file"}, None),
        (["a file"], {"content": texts("a file")}, None),
    ],
)
async def test_structured_content_is_sent_unless_the_text_holds_it(shared, blocks, data, added):
    given = {"content": texts(*blocks), "structuredContent": data}
    result = await call(shared, "reply", result=given)
    assert result.content == "\n".join([*blocks, added] if added else blocks)
    assert result.structured == bool(added)


async def test_a_failure_keeps_its_data_and_images_but_no_secret(shared):
    image = {"type": "image", "mimeType": "image/png", "data": "eHh4"}
    failed = {"structuredContent": {"retry": 5, "key": 'pass"word'}, "isError": True}
    result = await call(shared, "reply", result=failed | {"content": [*texts("Busy"), image]})
    assert result.content == 'Error: Busy\n{"retry":5,"key":"***"}'
    assert (result.is_error, result.structured, len(result.media)) == (True, True, 1)
    result = await call(shared, "reply", result=failed | {"content": []})
    assert result.content == 'Error: the tool failed\n{"retry":5,"key":"***"}'


async def test_resources_in_a_result_say_what_they_are(shared):
    blocks = [
        {"type": "resource", "resource": {"uri": "a://1", "text": "one"}},
        {"type": "resource", "resource": {"uri": "a://2", "mimeType": "text/csv", "blob": "eHh4"}},
        {"type": "resource_link", "uri": "a://3", "name": "c", "mimeType": "text/csv", "size": 0},
    ]
    assert (await call(shared, "reply", result={"content": blocks})).content.splitlines() == [
        "[Resource a://1]",
        "one",
        "[Resource a://2]",
        "xxx",
        "[c](a://3) text/csv, 0 bytes",
    ]


async def test_a_server_gets_arguments_in_the_types_of_its_schema(shared):
    result = await call(shared, "rows", ids=7, limit=None)
    assert (json.loads(result.content), result.structured) == ({"id": "7"}, False)
    assert "limt: Extra inputs" in (await call(shared, "rows", ids=[], limt=1)).content
