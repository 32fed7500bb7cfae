import dataclasses
from typing import Literal

import pytest
from pydantic import BaseModel, Field
from servers import Reply, error

from longthread import (
    AIMessage,
    ConfigError,
    HumanMessage,
    ParseError,
    Parser,
    ScriptedModel,
    Thread,
    ToolCall,
)

ADA = {"name": "Ada", "age": 36}


class Person(BaseModel):
    name: str
    age: int = Field(ge=0)


class Tree(BaseModel):
    children: list["Tree"] = []


@dataclasses.dataclass
class Point:
    x: int


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
@pytest.mark.parametrize("method", ["function_calling", "json_schema", "json_mode"])
def test_every_method_on_every_api_retries_with_the_error(server, api, method):
    answers = ['{"name": "Ada", "age": -1}', '{"name": "Ada", "age": 36}']
    server.say(
        *(Reply(calls=[("Person", a)]) if method == "function_calling" else a for a in answers)
    )

    person = Parser("m", base_url=server.url, api=api, schema=Person, method=method).parse(
        "Ada is 36."
    )

    assert (person, server.refusals) == (Person(**ADA), [])
    first, second = map(str, server.requests)
    assert "age: Input should be greater" in second
    assert "recall" not in first
    assert ("tool_choice" in first) == (method == "function_calling")
    assert ("'json_schema'" in first) == (method == "json_schema")
    assert ("'json_object'" in first) == (method == "json_mode" and api != "messages")


@pytest.mark.parametrize(
    ("schema", "strict"), [(Person, True), (Tree, False), (dict[str, int], False)]
)
def test_strict_mode_is_asked_for_only_where_it_is_allowed(server, schema, strict):
    server.say('{"name": "Ada", "age": 36}' if schema is Person else "{}")
    Parser("m", base_url=server.url, schema=schema, method="json_schema").parse("x")
    sent = server.requests[0]["response_format"]["json_schema"]
    assert (sent["strict"], sent["schema"]["type"]) == (strict, "object")
    assert "'minimum'" not in str(sent)


@pytest.mark.parametrize(
    ("schema", "answer", "value"),
    [
        (list[Point], '{"value": [{"x": 1}]}', [Point(1)]),
        (Literal["yes", "no"], 'Sure:\n```json\n{"value": "no"}\n```', "no"),
        (Tree, '{"children": [{}]}', Tree(children=[Tree()])),
    ],
)
async def test_any_type_is_a_schema(schema, answer, value):
    assert await Parser(ScriptedModel([answer])).aparse([HumanMessage("x")], schema=schema) == value


def test_a_long_thread_is_fitted_and_left_alone(server):
    server.window = 1_000
    server.say(Reply(calls=[("Person", ADA)]))
    thread = Thread(
        [HumanMessage("Ada is 36."), *(AIMessage("word " * 90) for _ in range(50))],
        compression_max_tokens=1_000,
    )

    assert Parser("gpt-4.1", base_url=server.url, schema=Person).parse(thread).age == 36

    assert (len(thread), len(thread.branch.nodes), server.refusals) == (51, 1, [])
    assert thread.usage.output_tokens == 5


def test_it_gives_up_with_the_raw_text():
    model = ScriptedModel(["no", ToolCall("Person", {"name": "Ada"}), "still no"])
    with pytest.raises(ParseError, match="no valid Person: Invalid JSON") as raised:
        Parser(model, schema=Person).parse("x")
    assert raised.value.raw == "still no"


def test_a_model_that_cannot_be_forced_to_call_is_asked_to(server):
    server.say(
        error(400, "this model does not support this tool_choice"), Reply(calls=[("Person", ADA)])
    )
    assert Parser("m", base_url=server.url, schema=Person).parse("x").name == "Ada"
    assert "tool_choice" not in server.requests[1]


def test_mistakes_are_named():
    with pytest.raises(ConfigError, match="give a schema"):
        Parser(ScriptedModel([])).parse("x")
    with pytest.raises(ConfigError, match="no JSON schema"):
        Parser(ScriptedModel([]), schema=Thread)
