import asyncio
import dataclasses
import datetime
import enum
import functools
import sys
import time
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from longthread import (
    Agent,
    ConfigError,
    HumanMessage,
    ScriptedModel,
    ToolCall,
    ToolError,
    combine_tools,
    run_tool_call,
    tool,
)


class Unit(enum.Enum):
    KM = "km"


class Place(BaseModel):
    title: str


def route(
    to: Place, day: datetime.date, /, unit: Unit = Unit.KM, *, json: Annotated[int, Field(gt=0)] = 1
) -> dict:
    """Plan a route.

    Args:
        day: When to leave.
    """
    return {"to": to, "day": day, "unit": unit, "json": json}


def result(function, arguments):
    call = ToolCall.parse(tool(function).name, arguments, "1")
    return asyncio.run(run_tool_call(call, [function]))


def test_the_schema_comes_from_hints_and_docstring():
    made = tool(route)
    properties = made.parameters["properties"]
    assert (made.name, made.description) == ("route", "Plan a route.")
    assert made.parameters["required"] == ["to", "day"]
    assert properties["day"] == {
        "type": "string",
        "format": "date",
        "description": "When to leave.",
    }
    assert properties["json"] == {"type": "integer", "exclusiveMinimum": 0, "default": 1}
    assert made.parameters["$defs"]["Place"]["properties"] == {"title": {"type": "string"}}


def test_arguments_arrive_as_their_types_and_objects_leave_as_json():
    content = result(route, '{"to": {"title": "北京"}, "day": "2027-01-02", "json": "2"}').content
    assert content == '{"to":{"title":"北京"},"day":"2027-01-02","unit":"km","json":2}'


def test_methods_partials_and_callable_objects_are_tools():
    @dataclasses.dataclass
    class Greeter:
        word: str

        async def __call__(self, name: str):
            return f"{self.word} {name}"

        def shout(self, name: str, secret: str):
            return name.upper() + secret

    greeter = Greeter("hi")
    bound = functools.partial(greeter.shout, secret="!")
    assert result(greeter, '{"name": "x"}').content == "hi x"
    assert result(bound, '{"name": "x"}').content == "X!"
    assert list(tool(bound).parameters["properties"]) == ["name"]


def fail(how: Literal["raise", "exit", "own", "timeout", "stop", "cancel"]):
    raise {
        "raise": KeyError("k"),
        "exit": SystemExit(2),
        "own": ToolError("try later"),
        "timeout": TimeoutError("its own"),
        "stop": StopIteration(),
        "cancel": asyncio.CancelledError(),
    }[how]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ('{"how": "raise"}', "KeyError: 'k'"),
        ('{"how": "exit"}', "SystemExit: 2"),
        ('{"how": "own"}', "Error: try later"),
        ('{"how": "timeout"}', "TimeoutError: its own"),
        ('{"how": "stop"}', "StopIteration"),
        ('{"how": "cancel"}', "CancelledError"),
        ('{"how": "other"}', "how: Input should be 'raise'"),
        ("", "how: Field required"),
        ('{"how": "raise", "also": 1}', "also: Extra inputs"),
        ('{"how": "rai', "cut off"),
        ("[1]", "not a JSON object"),
    ],
)
def test_failures_become_results(arguments, words):
    message = result(fail, arguments)
    assert message.is_error
    assert words in message.content


def test_slow_and_unknown_tools_become_results():
    @tool(timeout=0.01, name="nap", read_only=True)
    def sleep():
        time.sleep(30)

    async def hang():
        await asyncio.sleep(30)

    model = ScriptedModel([[ToolCall("nap"), ToolCall("hang"), ToolCall("nope")], "Sorry."])
    Agent(model, tools=[sleep, [hang]], tool_timeout=0.02).invoke("Go.")

    nap, hung, unknown = (m.content for m in model.requests[1].messages[2:])
    assert "timed out after 0.01 s" in nap
    assert "timed out after 0.02 s" in hung
    assert "hang, nap, recall" in unknown


def test_tools_are_sorted_and_a_recall_of_your_own_is_respected():
    def recall():
        return "mine"

    model = ScriptedModel([ToolCall("recall"), "ok"])
    Agent(model, tools=[route, recall, fail, route]).invoke("Go.")
    assert [t.name for t in model.requests[0].tools] == [
        "fail",
        "recall",
        "route",
        "recall_message",
    ]
    assert model.requests[1].messages[-1].content == "mine"


def opaque(stream: type(sys.stdout)):
    pass


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ([lambda: 1], "cannot name a tool"),
        ([route, tool(fail, name="route")], "two tools"),
        (["route"], "not str"),
        ([opaque], "opaque have no JSON schema"),
    ],
)
async def test_what_cannot_be_a_tool_is_named(tools, words):
    with pytest.raises(ConfigError, match=words):
        await combine_tools(tools)


def test_only_the_hints_that_the_model_needs_have_to_be_defined():
    def look_up(table: "Frame", key: "Unit") -> "frames.Frame":  # noqa: F821
        return f"{table}: {key.name}"

    made = tool(functools.partial(look_up, table="prices"))
    assert (
        asyncio.run(run_tool_call(ToolCall("look_up", {"key": "km"}), made)).content == "prices: KM"
    )
    with pytest.raises(ConfigError, match=r"look_up.*'Frame' is not defined"):
        tool(look_up)


def test_hints_are_read_in_the_module_that_wrote_them():
    def defined(item):
        source = """
from typing import Optional
class Desk:
    def __call__(self, item: "Optional['Item']"): ...
"""
        exec(source, names := {"Item": item})
        return type("Mine", (names["Desk"],), {})()

    for item, name in ((int, "integer"), (str, "string")):
        assert tool(defined(item)).parameters["properties"]["item"]["anyOf"][0] == {"type": name}


def test_tools_of_one_function_share_nothing_that_can_change():
    def find(name: str):
        """Old."""

    tool(find).parameters["properties"].clear()
    assert "name" in tool(find).parameters["properties"]
    find.__doc__ = "New."
    assert tool(find).description == "New."


@pytest.mark.parametrize(
    ("value", "structured"),
    [({"a": "b\n"}, True), ([1], True), ('{"a":1}', False), (b"[1]", False), (None, False)],
)
def test_only_json_that_we_wrote_is_marked_structured(value, structured):
    def get():
        return value

    assert result(get, "").structured is structured


def test_a_returned_message_keeps_its_metadata():
    def get():
        return HumanMessage("[1]", metadata={"source": "db"})

    message = result(get, "")
    assert (message.metadata, message.structured) == ({"source": "db"}, False)


GOOGLE = """Find rows.

Args:
    table (str): Where to look:
        any table.
    order ('asc' or 'desc', optional): The direction.
    user: Who asks.

Free text.

Returns:
    table: The rows.

Warning:
    Slow.

Examples:
    >>> find("a")
"""
NUMPY = """Find rows.

Parameters
----------
table : str
    Where to look:
    any table.
order : 'asc' or 'desc', optional
    The direction.
user
    Who asks.

Returns
-------
table : list
    The rows.

Notes
-----
Slow.
"""
SPHINX = """Find rows.

:param str table: Where to look:
    any table.
:param order: The direction.
:type order: 'asc' or 'desc', optional
:param user: Who asks.
:returns: The rows.
:raises KeyError: If there is no table.

.. warning:: Slow.
"""


def documented(docstring):
    def find(table: str, user: str, order: str = ""): ...

    find.__doc__ = docstring
    made = tool(functools.partial(find, user="ada"))
    return made.description, [p.get("description") for p in made.parameters["properties"].values()]


@pytest.mark.parametrize(
    ("docstring", "rest"), [(GOOGLE, "Free text"), (NUMPY, "Returns"), (SPHINX, ":returns")]
)
def test_the_whole_docstring_reaches_the_model_once(docstring, rest):
    assert documented(docstring) == (
        "Find rows.\n\n" + docstring[docstring.index(rest) :].strip(),
        ["Where to look:\nany table.", "The direction. ('asc' or 'desc', optional)"],
    )


@pytest.mark.parametrize(
    ("docstring", "description", "table"),
    [
        ("Args:\n    table: Where.", "", "Where."),
        (
            "Find.\nArgs:\n  table: Where.\n  Both are needed.",
            "Find.\nArgs:\n  Both are needed.",
            "Where.",
        ),
        ("Find.\nArgs:\n  tabel: Where.", "Find.\nArgs:\n  tabel: Where.", None),
        ("Find.\ntable: is locked meanwhile.", "Find.\ntable: is locked meanwhile.", None),
        ("Find.\nArgs:", "Find.\nArgs:", None),
    ],
)
def test_what_is_no_entry_of_a_parameter_stays_in_the_description(docstring, description, table):
    assert documented(docstring) == (description, [table, None])


def test_descriptions_from_several_places_all_arrive():
    class Finder:
        """Finds rows."""

        def __call__(self, limit: Annotated[int, Field(description="At most 9.")]):
            """Slow.

            Args:
                limit: How many.
            """

    made = tool(Finder())
    assert made.description == "Finds rows.\n\nSlow."
    assert made.parameters["properties"]["limit"]["description"] == "At most 9.\nHow many."
