"""Arguments as models really send them, for each kind of local tool."""

import copy
import json
import random
from typing import Any, Literal

import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from longthread import (
    Agent,
    HumanMessage,
    ScriptedModel,
    Thread,
    Tool,
    ToolCall,
    run_tool_call,
    tool,
)


class Edit(BaseModel):
    line: int
    text: str = ""


DEFAULTS = {"text": "-", "count": 7, "share": 0.5, "force": True, "unit": "km", "limit": 9}


def act(
    text: str = "-",
    count: int = 7,
    share: float = 0.5,
    force: bool = True,
    unit: Literal["km", "mi"] = "km",
    limit: int | None = 9,
    note: str | None = None,
    tags: list[str] | None = None,
    ids: int | list[int] | None = None,
    grid: list[list[int]] | None = None,
    edits: list[Edit] | None = None,
    sizes: dict[str, int] | None = None,
    switch: bool | int | None = None,
    anything: Any = None,
):
    """Give back what differs from the defaults."""
    given = to_jsonable_python(locals())
    return json.dumps({name: value for name, value in given.items() if value != DEFAULTS.get(name)})


async def echo(arguments):
    return json.dumps(arguments)


@pytest.fixture(params=["function", "schema", "langchain"])
def acting(request):
    if request.param == "schema":
        return Tool("act", "", tool(act).parameters, echo)
    return act if request.param == "function" else StructuredTool.from_function(act)


async def answer(source, raw):
    return await run_tool_call(ToolCall.parse("act", raw, "1"), source)


EDIT = {"line": 1, "text": "a"}
TAKEN = [
    (
        '{"count": " 007", "share": "-1.5", "force": "False"}',
        {"count": 7, "share": -1.5, "force": False},
    ),
    ('{"count": 3.0, "force": 0}', {"count": 3, "force": False}),
    ('{"text": 3.10, "note": 12e34}', {"text": "3.10", "note": "12e34"}),
    (
        '{"text": 12345678901234567890123, "note": true}',
        {"text": "12345678901234567890123", "note": "true"},
    ),
    ('{"text": null, "count": "", "unit": "null", "force": "None", "limit": ""}', {}),
    ('{"limit": null}', {"limit": None}),
    ('{"limit": "null"}', {"limit": None}),
    (
        r'{"tags": "[\"a\", 1.50]", "sizes": "{\"a\": \"1\"}"}',
        {"tags": ["a", "1.50"], "sizes": {"a": 1}},
    ),
    ("""{"tags": "['a', 'b']"}""", {"tags": ["a", "b"]}),
    ('{"tags": "12", "ids": "5"}', {"tags": ["12"], "ids": 5}),
    ('{"ids": "[5]"}', {"ids": [5]}),
    (json.dumps({"edits": EDIT}), {"edits": [EDIT]}),
    (json.dumps({"edits": json.dumps(EDIT)}), {"edits": [EDIT]}),
    (json.dumps({"edits": [json.dumps(EDIT | {"line": "1"})]}), {"edits": [EDIT]}),
    (json.dumps({"edits": json.dumps(json.dumps([EDIT]))}), {"edits": [EDIT]}),
    (
        '{"text": "[1]", "note": "null", "anything": "5"}',
        {"text": "[1]", "note": "null", "anything": "5"},
    ),
    *((empty, {}) for empty in ("", " ", "null", "[]", '""', '"{}"', '{"": ""}')),
    *(
        (raw, {"count": 1})
        for raw in (
            json.dumps('{"count": 1}'),
            '{"arguments": {"count": 1}}',
            json.dumps({"parameters": '{"count": 1}'}),
            '{}{"count": 1}',
            '```json\n{"count": 1}\n```',
            r"{count: \n1,}",
        )
    ),
    ('{"text": "a,]\n\tTrue: \'b\'",}', {"text": "a,]\n\tTrue: 'b'"}),
    (r"""{'text': 'it\'s "a"\n', 'force': False}""", {"text": 'it\'s "a"\n', "force": False}),
]


@pytest.mark.parametrize(("raw", "expected"), TAKEN)
async def test_arguments_with_one_reading_are_taken(acting, raw, expected):
    result = await answer(acting, raw)
    assert not result.is_error, result.content
    assert json.dumps(DEFAULTS | json.loads(result.content)) == json.dumps(DEFAULTS | expected)


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        ('{"text": "rm -rf /tmp', "cut off"),
        ('{"count": 1', "cut off"),
        ('{"count": 1}{"count": 2}', "Extra data"),
        (r'{"text": "C:\new\dir"}', r"Invalid \escape"),
        ('{"text": "' + "x" * 999 + ' say "hi" now"}', 'say "hi" now'),
        ('{"share": NaN}', "not a JSON object"),
        ("[" * 100_000, "not a JSON object"),
        ('{"cuont": 1}', "cuont: Extra inputs are not permitted (it takes "),
        ('{"filter": {"count": 1}}', "filter: Extra inputs"),
        (
            '{"count": 1.5, "force": "maybe"}',
            "integer, not 1.5; force: Input should be a valid bool",
        ),
        ('{"count": true}', "valid integer"),
        ('{"count": "1,000"}', "valid integer"),
        ('{"share": "1e999"}', "valid number"),
        ('{"unit": "KM"}', "should be 'km' or 'mi'"),
        ('{"text": {"a": 1}}', "valid string"),
        ('{"text": 3.10, "note": 3.1}', "valid string"),
        ('{"tags": "a, b"}', "valid array"),
        (r'{"tags": "[\"a"}', "valid array"),
        ('{"grid": [1, 2]}', "grid.0"),
        ('{"edits": {"item": [{"line": 1}]}}', "valid array"),
        ('{"edits": [{"text": "a"}]}', "edits.0.line: Field required"),
        ('{"edits": [{"line": null}]}', "edits.0.line"),
        ('{"switch": "1"}', "exactly one of its types"),
    ],
    ids=lambda text: text[:30],
)
async def test_doubt_is_an_error_that_says_what_to_correct(acting, raw, words):
    result = await answer(acting, raw)
    assert result.content.startswith("Error: not run")
    assert words in result.content


@pytest.mark.parametrize(
    ("schema", "given", "expected"),
    [
        ({"type": ["integer", "null"]}, "1", 1),
        ({"type": "integer", "nullable": True}, None, None),
        ({"enum": [1, 2]}, "2", 2),
        ({"allOf": [{"$ref": "#/definitions/n"}]}, "2", 2),
        (
            {"type": "array", "prefixItems": [{"type": "string"}, {"type": "integer"}]},
            [1, "1"],
            ["1", 1],
        ),
        ({"type": "array", "items": [{"type": "string"}]}, [1, 1], ["1", 1]),
        ({"type": "object", "properties": {"a": True}, "required": True}, {"b": 1}, {"b": 1}),
        ({"$ref": "other.json"}, "2", "2"),
        ({"type": "int"}, "2", "2"),
    ],
)
async def test_schemas_written_by_hand(schema, given, expected):
    root = {"properties": {"x": schema}, "definitions": {"n": {"type": "integer"}}}
    result = await answer(Tool("act", "", root, echo), json.dumps({"x": given}))
    assert result.content == json.dumps({"x": expected})


@pytest.mark.parametrize(
    "schema", [{"type": "object"}, {"properties": {"a": {}}, "additionalProperties": True}]
)
async def test_an_open_schema_takes_any_name(schema):
    raw = '{"input": {"a": 1}}'
    assert (await answer(Tool("act", "", schema, echo), raw)).content == raw


async def test_strings_are_never_altered_and_no_cut_off_call_runs():
    rng, made = random.Random(0), Tool("act", "", tool(act).parameters, echo)
    pieces = [*"\"'\\{}[],: \n1", "null", "True", "```", "\\n", "a:"]
    for _ in range(100):
        text, note = ("".join(rng.choices(pieces, k=rng.randrange(8))) for _ in range(2))
        given = {"text": text, "tags": [note]}
        for raw in (json.dumps(given), json.dumps(given)[:-1] + ",}", repr(given)):
            assert json.loads((await answer(made, raw)).content) == given
            assert (await answer(made, raw[: rng.randrange(1, len(raw))])).is_error


def test_the_log_keeps_what_the_model_wrote_and_replays_valid_json():
    async def run(arguments):
        arguments["anything"].clear()
        return arguments.pop("count") + 1

    raw = '{"count": "1", "text": "a\nb", "anything": [1]}'
    call = ToolCall.parse("act", raw, "1")
    written, thread = copy.deepcopy(call.args), Thread([HumanMessage("Go.")])
    Agent(ScriptedModel([call, "ok"]), tools=[Tool("act", "", tool(act).parameters, run)]).invoke(
        thread
    )
    [logged] = thread[1].tool_calls
    assert (logged.raw, logged.args, thread[2].content) == (raw, written, "2")
    assert json.loads(logged.arguments) == written


@pytest.mark.parametrize(
    "raw", ["null", '"{}"', "{'a': 1}", '{"a": 1,}', '{}{"a": 1}', '{"a": "\t"}']
)
def test_a_provider_is_only_ever_sent_a_standard_object(raw):
    call = ToolCall.parse("act", raw, "1")
    assert not call.malformed
    assert json.loads(call.arguments) == call.args


async def test_a_call_that_was_stored_unread_does_not_run_without_its_arguments():
    assert (await run_tool_call(ToolCall("act", raw='{"text": "a\nb"}'), act)).is_error
